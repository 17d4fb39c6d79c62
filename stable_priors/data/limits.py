"""How large data may be. Sizes are checked from headers and shapes, before anything is allocated."""

import math
from collections.abc import Sequence
from pathlib import Path

from stable_priors._util.room import GIB, require_bytes

MOST_FILE_BYTES = 64 * GIB
MOST_VALUES = 2**34  # in one array
MOST_TEXT_BYTES = GIB
MOST_CELLS = 2**28  # in a table
MOST_COLUMNS = 100_000


def require_file(path: Path, most: int = MOST_FILE_BYTES) -> None:
    """Refuse all but a regular file of a sane size: reading a pipe or a device might never end."""
    if not path.is_file():
        raise ValueError(f"{path.name!r} is missing, or is not a regular file")
    if not (size := path.stat().st_size):
        raise ValueError(f"{path.name!r} is empty")
    if size > most:
        raise ValueError(f"{path.name!r} has {size:,} bytes, and the limit is {most:,}")


def require_size(name: str, shape: Sequence[int], bytes_each: int, most: int = MOST_VALUES) -> None:
    """Refuse an array that is past the limit, or that would not fit in the host's free memory."""
    values = math.prod(max(int(side), 1) for side in shape)
    if values > most:
        raise ValueError(f"{name} has {values:,} values, and the limit is {most:,}")
    require_bytes(name, values * bytes_each)


def require_table_size(rows: int, columns: int, bytes_each: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"the table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    require_size("the table", (rows, columns), bytes_each, MOST_CELLS)

"""Numbers that are written plainly, which Arrow handles a whole column at a time."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stable_priors._util.threads import Result, begun

TEXT = pd.ArrowDtype(pa.string())  # of a text file's cells

_USUALLY_MISSING = pc.SetLookupOptions(pa.array(["", "?", "NA", "N/A", "null"]))
_NULL = pa.scalar(None, pa.string())
_TRIED, _LONG = 100, 20_000  # cells
_FRACTION = "[+-]?[0-9]{{1,30}}[{marks}][0-9]{{1,30}}([eE][+-]?[0-9]{{1,2}})?"
_AS_ONES, _AS_POINTS = bytes.maketrans(b"0123456789", b"1" * 10), bytes.maketrans(b",", b".")


class Plain(NamedTuple):
    """A column of text that is all like `-1.5e3`, or missing."""

    numbers: NDArray[np.float64]
    has_points: bool
    is_whole: bool  # whether it has only digits and signs


class Fractions(NamedTuple):
    """The cells of a column that are like `-12,5`."""

    found: NDArray[np.bool_]
    shapes: dict[str, int]  # 11.11 counts for 23.45, and 0.11 for 0.67: each is written as the other is


Written = tuple[pd.Series, Plain | None]  # a column, with its numbers if it is plain


def columns_of(frame: pd.DataFrame) -> Iterator[Written]:
    return by_column(lambda column: (column, plain_numbers(column)), (one for _, one in frame.items()), frame)


def by_column(
    function: Callable[[Any], Result], columns: Iterable[Any], frame: pd.DataFrame
) -> Iterator[Result]:
    """Map over a frame's columns in order, in threads if they are long."""
    if len(frame) < _LONG:
        return map(function, columns)
    return (call.result() for _, call in begun(function, columns))


def plain_numbers(column: pd.Series) -> Plain | None:
    if column.dtype.kind in "biuf":
        return None
    try:
        text = _text(column)
        if len(text) > _TRIED:  # a cast that fails is slow, and goes on to the end
            _less_missing(text[:_TRIED]).cast(pa.float64())
        numbers = (text := _less_missing(text)).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowException, TypeError, UnicodeError):
        return None
    has_points = b"." in (letters := letters_of(text))
    return Plain(numbers, has_points, not (has_points or letters.translate(None, b"0123456789+-")))


def fractions_in(column: pd.Series, marks: str | None, missing: tuple[str, ...]) -> Fractions:
    """Find a file's fractions with one of these marks. None is found if one may be a code for missing."""
    pattern = re.compile(_FRACTION.format(marks=marks))
    if not marks or column.dtype != TEXT or any(map(pattern.fullmatch, missing)):
        return Fractions(np.zeros(len(column), bool), {})
    encoded = _shapes(_text(column)).dictionary_encode(null_encoding="encode")
    codes, shapes = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    is_fraction = np.array([bool(pattern.fullmatch(shape or "")) for shape in shapes], bool)
    counts = np.bincount(codes)
    return Fractions(is_fraction[codes], {shapes[at]: int(counts[at]) for at in np.flatnonzero(is_fraction)})


def plain_fractions(column: pd.Series, found: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Convert the cells that `fractions_in` found."""
    text = _text(column).filter(found)
    return _respelt(text, letters_of(text).translate(_AS_POINTS)).cast(pa.float64()).to_numpy()


def letters_of(text: pa.Array) -> bytes:
    """All the cells' bytes, with any that a slice left out. They are quicker to search than each cell."""
    return bytes(text.buffers()[2] or b"")


def _less_missing(text: pa.Array) -> pa.Array:
    is_missing = pc.is_in(text, options=_USUALLY_MISSING)
    return pc.if_else(is_missing, _NULL, text) if is_missing.true_count else text


def _shapes(text: pa.Array) -> pa.Array:
    """Turn each digit into 1, but for a 0 that stands first in its cell or after its sign."""
    letters = letters_of(text) + b"  "  # for an empty last cell to start on
    written = np.frombuffer(letters, np.uint8)
    shapes = np.frombuffer(letters.translate(_AS_ONES), np.uint8).copy()
    starts = np.frombuffer(text.buffers()[1], np.int32, len(text), 4 * text.offset).astype(np.intp)
    starts += (written[starts] == ord("-")) | (written[starts] == ord("+"))
    shapes[starts] -= written[starts] == ord("0")
    return _respelt(text, shapes)


def _respelt(text: pa.Array, letters: bytes | NDArray[np.uint8]) -> pa.Array:
    buffers = [*text.buffers()[:2], pa.py_buffer(letters)]
    return pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)


def _text(column: pd.Series) -> pa.Array:
    """Return the cells as one array, whose buffers hold no others."""
    if column.dtype == TEXT:
        return column.array.__arrow_array__().combine_chunks()
    text = pa.array(column, pa.string(), from_pandas=True)
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else pa.concat_arrays([text])

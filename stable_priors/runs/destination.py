"""Find out, before anything is trained, whether a folder can be written. Nothing here imports JAX."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stable_priors._util.atomic import PARTIAL
from stable_priors.runs.publishing import CHOSEN, INSIDE

_ADDRESS = re.compile(r"([a-z][a-z0-9+.-]+):(/|\Z)", re.IGNORECASE)  # pathlib turns gs:// into gs:/
_DEEPEST = "x" * 128  # longer than the path to any file of a run, or of its draft


def require_local(path: str | Path) -> None:
    if address := _ADDRESS.match(str(path)):
        raise ValueError(
            f"{address[1]}:// addresses are not supported: give a local folder and copy it, or mount the "
            f"storage (a local folder named {address[1] + ':'!r} needs its absolute path)"
        )


def writable_folder(path: str | Path) -> Path:
    """Make the folder if need be, try a file in it, and return its absolute path."""
    require_local(path)
    with _writing(path):
        return _try_file(Path(os.path.realpath(path)))


def require_room(folder: Path) -> None:
    """Refuse a place where a run could not be saved. The folder itself is not made."""
    with _writing(folder):
        real = Path(os.path.realpath(folder))
        _try_file(real if real.is_dir() else real.parent)
        with suppress(FileNotFoundError):
            (real / _DEEPEST).stat()  # a name or a path that is too long, or a loop of links


def require_new_file(path: Path) -> None:
    """Refuse a name that is taken, or where no file could be written. Its parents are made."""
    require_local(path)
    if os.path.lexists(path):
        raise ValueError(f"{str(path)!r} already exists; choose another name")
    with _writing(path):
        _try_file(path.parent)
        with suppress(FileNotFoundError):
            path.stat()  # a name that is too long


def is_occupied(folder: Path) -> bool:
    """Whether `folder` is a file, or holds more than unchosen drafts and what a new file system has."""
    if not os.path.isdir(folder):
        return os.path.exists(folder)
    names = {name for name in os.listdir(folder) if not name.endswith(PARTIAL)}
    return bool(names - {INSIDE, "lost+found"}) or os.path.isdir(folder / INSIDE / CHOSEN)


def _try_file(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(buffering=0, suffix=PARTIAL, dir=folder) as file:
        file.write(b"\0")
    return folder


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"cannot write to {str(path)!r}: {error.strerror or error}") from error

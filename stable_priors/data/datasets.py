"""`load_dataset`: from a name or a path to examples."""

import difflib
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.arrays import (
    Arrays,
    has_arrays,
    npz_keys,
    read_archive,
    read_folder,
    read_npy,
    read_npz,
)
from stable_priors.data.named import NAMED, load_named
from stable_priors.data.sheets import is_position
from stable_priors.data.table_files import read_delimited, read_parquet, read_workbook, split_label
from stable_priors.settings.tables import DataSettings

TEXT = (".csv", ".tsv", ".txt", ".data", ".dat", ".test")  # each may be followed by .gz
PARQUET = (".parquet", ".pq")
TABLES = dict.fromkeys(TEXT, read_delimited) | dict.fromkeys(PARQUET, read_parquet) | {".xlsx": read_workbook}
# The kinds of source that read each setting. "/" is a folder.
FILE_SETTINGS = {
    "label": (*TABLES, ".npy", ".npz"),
    "encoding": TEXT,
    "quotes": TEXT,
    "header": (*TEXT, ".xlsx"),
    "sheet": (".xlsx",),
    "image_size": ("/",),
}
# What the libraries raise for a damaged file. Zip's RuntimeError is for one that is encrypted.
_DAMAGE = (
    *(ValueError, OSError, EOFError, RuntimeError, KeyError, SyntaxError),
    *(TokenError, zipfile.BadZipFile, zlib.error),
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training inputs and labels, the test pair if there is one, and the groups if an array holds them."""

    x: NDArray[Any] | pd.DataFrame
    y: NDArray[Any]
    test: tuple[NDArray[Any], NDArray[Any]] | None = None
    groups: NDArray[Any] | None = None


def load_dataset(source: str, data: DataSettings | None = None) -> Dataset:
    """Load one of `NAMED`, or the file or folder at a path, as the settings `data` describe it.

    A table's features come back as a data frame, and arrays as they were stored.
    """
    data = data or DataSettings()
    if source in NAMED:
        _require_no_label(data)
        return _paired(load_named(source))
    with reading(source) as path:
        return _read(path, data)


@contextmanager
def reading(source: str) -> Iterator[Path]:
    """Find a local file or folder, and turn whatever goes wrong in reading it into one refusal."""
    path = _expanded(source)
    if not (path.is_file() or path.is_dir()):
        hint = "".join(f"; did you mean {name!r}?" for name in difflib.get_close_matches(source, NAMED, n=1))
        raise ValueError(
            f"{source!r} is neither a regular file, a folder nor a named data set ({', '.join(NAMED)}){hint}"
        )
    try:
        yield path
    except _DAMAGE as error:
        raise ValueError(f"cannot read {source!r}: {' '.join(str(error).split())}") from error


def locate(source: str, settings_file: Path) -> str:
    """Find the data that a settings file names: a relative path may start here, or beside that file."""
    here, beside = _expanded(source), settings_file.parent / _expanded(source)
    if source in NAMED or not beside.exists():
        return source
    if here.exists() and not here.samefile(beside):
        raise ValueError(f"data.source may be {str(here)!r} or {str(beside)!r}; choose one with --data")
    return source if here.exists() else str(beside)


def kind_of(source: str | None) -> str | None:
    """Return a file's ending, less the .gz of a text file; "/" for a folder; or None for no path at all."""
    if source is None or source in NAMED:
        return None
    name = Path(source.lower())
    unpacked = name.with_suffix("").suffix if name.suffix == ".gz" else None
    return "/" if _expanded(source).is_dir() else unpacked if unpacked in TEXT else name.suffix


def unknown_kind() -> ValueError:
    return ValueError(f"its name should end in one of {', '.join(TABLES)}, .csv.gz, .npy or .npz")


def _expanded(source: str) -> Path:
    return Path(os.path.expanduser(source))  # Path.expanduser raises for a user who does not exist


def _read(path: Path, data: DataSettings) -> Dataset:
    kind = kind_of(str(path.absolute()))
    if kind in TABLES:
        return Dataset(*split_label(TABLES[kind](path, data), data))
    if kind == ".npy" and (data.label or path.name != "x.npy"):
        return _split_array(read_npy(path), data)
    if kind == ".npz":
        arrays = read_archive(path)
        if list(arrays) == ["x"] and "format" in npz_keys(path):
            return _split_array(arrays["x"], data)
        groups = read_npz(path, (data.group,)).get(data.group) if data.group else None
    elif kind in ("/", ".npy"):
        folder = path if kind == "/" else path.parent
        arrays = _read_folder(folder, data)
        groups = read_npy(file) if data.group and (file := folder / f"{data.group}.npy").exists() else None
    else:
        raise unknown_kind()
    _require_no_label(data)
    return replace(_paired(arrays), groups=groups)


def _read_folder(folder: Path, data: DataSettings) -> Arrays:
    from stable_priors.data.image_folders import has_class_folders, read_images  # Pillow is slow to import

    if not has_arrays(folder) and has_class_folders(folder):
        return read_images(folder, data.image_size)
    if data.image_size:
        raise ValueError("data.image_size resizes image files, and this folder holds arrays")
    return read_folder(folder)


def _require_no_label(data: DataSettings) -> None:
    if data.label:
        raise ValueError("--label names a column of a table, and these data come with their own labels")


def _split_array(array: NDArray[Any], data: DataSettings) -> Dataset:
    """Take the labels from a named field, or from a numbered column."""
    if array.dtype.names and array.ndim == 1:
        return Dataset(*split_label(pd.DataFrame(array), data))
    columns, label = array.shape[1] if array.ndim == 2 else 0, data.label or ""
    if not (is_position(label) and -columns <= int(label) < columns):
        raise ValueError(
            f"an array of shape {array.shape} needs its labels: give a matrix and the number of their column "
            "as --label, from 0, or a folder with x.npy and y.npy"
        )
    return Dataset(np.delete(array, int(label), axis=1), array[:, int(label)])


def _paired(arrays: Arrays) -> Dataset:
    def pair(inputs: str, labels: str) -> tuple[NDArray[Any], NDArray[Any]]:
        if missing := [key for key in (inputs, labels) if key not in arrays]:
            raise ValueError(f"it has no array named {' or '.join(missing)}")
        x, y = arrays[inputs], arrays[labels]
        if x.ndim == 0 or x.shape[:1] != y.shape[:1]:
            raise ValueError(f"{inputs} {x.shape} and {labels} {y.shape} need the same number of rows")
        return x, y

    has_test = "x_test" in arrays or "y_test" in arrays
    return Dataset(*pair("x", "y"), pair("x_test", "y_test") if has_test else None)

"""Arrays from .npz, .npy and IDX files. Each header is checked before its array is read."""

import gzip
import io
import math
import struct
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy
from numpy.typing import NDArray

from stable_priors.data.limits import require_file, require_size

Arrays = dict[str, NDArray[Any]]

KEYS = ("x", "y", "x_test", "y_test")
# What an .npz file may call those four, in any letter case: ours, Keras's, MedMNIST's and a few more.
_LAYOUTS = (
    KEYS,
    ("x_train", "y_train", "x_test", "y_test"),
    ("train_images", "train_labels", "test_images", "test_labels"),
    ("train_x", "train_y", "test_x", "test_y"),
    ("images", "labels", "test_images", "test_labels"),
)
_SPARSE = ("format", "shape", "data", "indices", "indptr", "row", "col")  # as scipy.sparse.save_npz writes
# The start of each array's name in a folder of IDX files, after any prefix such as "emnist-letters-".
_IDX_NAMES = {
    "x": ("train-images",),
    "y": ("train-labels",),
    "x_test": ("t10k-images", "test-images"),
    "y_test": ("t10k-labels", "test-labels"),
}
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_PIECE = 2**24  # bytes


def read_npz(path: Path, keys: tuple[str, ...] | None = None) -> Arrays:
    """Read those of `keys` that the file holds, or with None all its arrays."""
    wanted = [key for key in npz_keys(path) if keys is None or key in keys]
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for key in wanted:
            with archive.open(name := f"{key}.npy") as file:
                arrays[key] = _parse_npy(file, key, archive.getinfo(name).file_size)
    return arrays


def npz_keys(path: Path) -> list[str]:
    require_file(path)
    if not zipfile.is_zipfile(path):
        raise ValueError("it is truncated, or is not an .npz file")
    with zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_archive(path: Path) -> Arrays:
    """Read an .npz file's examples under our own names. A sparse matrix that it holds is x."""
    keys = npz_keys(path)
    spelt = {key.casefold(): key for key in keys} | {key: key for key in keys}
    is_sparse = "format" in keys and "data" in keys and "x" not in spelt
    layout = next((layout for layout in _LAYOUTS if layout[0] in spelt), KEYS if is_sparse else None)
    if layout is None:
        expected = ", ".join(" and ".join(layout[:2]) for layout in _LAYOUTS)
        raise ValueError(f"its arrays are {keys[:20]}, and the examples should be one of: {expected}")
    wanted = (*layout[:2], *_test_keys(layout[2:], spelt))
    names = {spelt[theirs]: ours for theirs, ours in zip(wanted, KEYS, strict=True) if theirs in spelt}
    arrays = {names[key]: array for key, array in read_npz(path, tuple(names)).items()}
    return arrays | ({"x": _read_sparse(path)} if is_sparse else {})


def _test_keys(usual: tuple[str, ...], keys: Collection[str]) -> tuple[str, ...]:
    """Name the test pair, which may be that of another layout."""
    found = sorted({layout[2:] for layout in _LAYOUTS if set(layout[2:]) & set(keys)})
    if usual in found or not found:
        return usual
    if found[1:]:
        raise ValueError(f"it is not clear which of {found} is the test set; name that {' and '.join(usual)}")
    return found[0]


def _read_sparse(path: Path) -> NDArray[Any]:
    require_size("the sparse matrix, made dense,", read_npz(path, _SPARSE)["shape"].tolist(), 12)
    matrix = scipy.sparse.load_npz(path)
    if hasattr(matrix, "check_format"):  # SciPy would follow an index that points outside the matrix
        matrix.check_format(full_check=True)
    return matrix.toarray()


def read_npy(path: Path) -> NDArray[Any]:
    require_file(path)
    with path.open("rb") as file:
        return _parse_npy(file, repr(path.name), path.stat().st_size)


def has_arrays(folder: Path) -> bool:
    return _has_x(folder) or any(folder.glob("*-images[-.]idx*"))


def _has_x(folder: Path) -> bool:
    return (folder / "x.npy").exists() or (folder / "x.npz").exists()


def read_folder(folder: Path, needed: tuple[str, ...] = ("x", "y")) -> Arrays:
    """Read x.npy, or a sparse x.npz, and y.npy, or else IDX files; and the test pair if there is one."""
    if _has_x(folder):
        dense = {key: read_npy(path) for key in KEYS if (path := folder / f"{key}.npy").exists()}
        sparse = [key for key in KEYS if key not in dense and (folder / f"{key}.npz").exists()]
        return dense | {key: _read_sparse(folder / f"{key}.npz") for key in sparse}
    arrays = {}
    for key, starts in _IDX_NAMES.items():
        paths = sorted(path for start in starts for path in folder.glob(f"*{start}[-.]idx*"))
        if len({path.name.removesuffix(".gz") for path in paths}) > 1:
            raise ValueError(f"it is not clear which to read of {[path.name for path in paths]}")
        if paths:
            require_file(paths[0])
            with paths[0].open("rb") as file:
                arrays[key] = parse_idx(unzipped(file), repr(paths[0].name))
        elif key in needed:
            raise ValueError(
                f"it holds no {key}.npy, no IDX file named {starts[0]}-idx*, and no folder for each class"
            )
    return arrays


def unzipped(file: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    """Return a stream of the file's bytes, decompressed as they are read if they are gzipped."""
    magic = file.read(2)
    file.seek(0)
    return gzip.GzipFile(fileobj=file) if magic == b"\x1f\x8b" else file


def parse_idx(file: IO[bytes] | io.BufferedIOBase, name: str) -> NDArray[Any]:
    """Read two zero bytes, the type, the rank, a big-endian size for each axis, and the values.

    Images of bytes become float32 in [0, 1], and labels of bytes int32.
    """
    zeros, code, rank = struct.unpack(">HBB", _read_exactly(file, 4, name))
    if zeros or code not in _IDX_TYPES:
        raise ValueError(f"{name} is not an IDX file")
    shape, dtype = struct.unpack(f">{rank}I", _read_exactly(file, 4 * rank, name)), np.dtype(_IDX_TYPES[code])
    require_size(name, shape, dtype.itemsize + 4)
    array = np.frombuffer(_read_exactly(file, math.prod(shape) * dtype.itemsize, name), dtype).reshape(shape)
    if file.read(1):  # reaching the end also checks a gzip file's checksum
        raise ValueError(f"{name} is longer than its header says")
    if dtype != np.uint8:
        return array.astype(dtype.newbyteorder("="))
    return array / np.float32(255) if rank > 1 else array.astype(np.int32)


def _read_exactly(file: IO[bytes] | io.BufferedIOBase, size: int, name: str) -> bytearray:
    """Read in pieces, so that a header cannot claim memory for bytes that are not there."""
    content = bytearray()
    while len(content) < size:
        if not (piece := file.read(min(size - len(content), _PIECE))):
            raise ValueError(f"{name} is truncated")
        content += piece
    return content


def _parse_npy(file: IO[bytes], name: str, size: int) -> NDArray[Any]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(f"{name} is a pickle, and only plain arrays are read; save words with dtype=str")
    require_size(name, shape, dtype.itemsize)
    if math.prod(shape) * dtype.itemsize > size - file.tell():
        raise ValueError(f"{name} is truncated: its header promises shape {shape}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)

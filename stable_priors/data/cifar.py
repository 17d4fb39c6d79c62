"""CIFAR-10 (Krizhevsky 2009), from its makers' binary archive or from a folder of its images."""

import io
import tarfile
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stable_priors.data.arrays import KEYS, Arrays
from stable_priors.data.downloads import Published, local_folder

_ARCHIVE = Published(
    "cifar10",
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
)
_BATCHES = [f"data_batch_{number}" for number in range(1, 6)], ["test_batch"]
_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_EACH_CLASS = 5000, 1000  # training and test images
_SIDE = 32

_Part = tuple[NDArray[np.uint8], NDArray[np.integer]]


def load_cifar10() -> Arrays:
    """Take the user's archive, else the user's images, and only then the cache or a download."""
    folder = local_folder(_ARCHIVE.name)
    try:
        if folder and (folder / "train").is_dir() and not _ARCHIVE.local():
            parts = _from_images(folder)
        else:
            parts = _from_archive(_ARCHIVE.read())
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot load cifar10: {error}. Put an intact copy of {_ARCHIVE.file}, or the images as "
            "train/CLASS/ and test/CLASS/, in $STABLE_PRIORS_DATA/cifar10/."
        ) from error
    arrays = [array for x, y in parts for array in (x / np.float32(255), y.astype(np.int32))]
    return dict(zip(KEYS, arrays, strict=True))


def _from_archive(content: bytes) -> list[_Part]:
    """A record is a label's byte, and then the red, green and blue planes, each row by row."""
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        files = {Path(one.name).stem: file.read() for one in archive if (file := archive.extractfile(one))}
    parts = [np.frombuffer(b"".join(map(files.__getitem__, names)), np.uint8) for names in _BATCHES]
    records = [part.reshape(-1, 1 + 3 * _SIDE**2) for part in parts]
    return [
        (np.ascontiguousarray(one[:, 1:].reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)), one[:, 0])
        for one in records
    ]


def _from_images(folder: Path) -> list[_Part]:
    from stable_priors.data.image_folders import read_images  # Pillow is slow to import

    arrays = read_images(folder, None)
    parts: list[_Part] = []
    for part, images, labels, each in zip(("train", "test"), KEYS[::2], KEYS[1::2], _EACH_CLASS, strict=True):
        found = arrays.get(labels, np.zeros(0))
        names, y, counts = np.unique(found, return_inverse=True, return_counts=True)
        if tuple(names) != _CLASSES or set(counts) != {each} or arrays[images].shape[1:] != (_SIDE, _SIDE, 3):
            raise ValueError(
                f"{str(folder / part)!r} should hold {each:,} colour images, {_SIDE} pixels a side, for each "
                f"of {', '.join(_CLASSES)}"
            )
        parts.append((arrays[images], y))
    warnings.warn(
        f"cifar10 is read from the image files in {str(folder)!r}, which have no checksum. JPEGs differ from "
        "the makers' pixels, so say that beside any figure.",
        stacklevel=1,
    )
    return parts

"""The data sets that have names."""

import gzip
import io
import zlib
from functools import partial
from importlib.metadata import distribution

import numpy as np

from stable_priors.data.arrays import KEYS, Arrays, parse_idx, unzipped
from stable_priors.data.cifar import load_cifar10
from stable_priors.data.downloads import MOST_BYTES, Published

_DIGITS_TRAINING_ROWS = 1500
_IDX_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_URLS = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist",
    "fashion-mnist": "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
}
# In the order of _IDX_FILES, and of the decompressed bytes, since copies differ in their compression.
_SHA256 = {
    "mnist": (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion-mnist": (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}


def load_named(name: str) -> Arrays:
    """Return float32 images in [0, 1], of shape [n, h, w] or [n, h, w, 3], with int32 labels."""
    return NAMED[name]()


def _load_digits() -> Arrays:
    # scikit-learn's own file, since importing scikit-learn takes a second.
    path = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    rows = np.loadtxt(str(path), np.int32, delimiter=",")
    x, y = (rows[:, :-1].reshape(-1, 8, 8) / 16).astype(np.float32), rows[:, -1]
    # Unlike a Generator's, RandomState's stream is the same in every NumPy release.
    train, test = np.split(np.random.RandomState(0).permutation(len(y)), [_DIGITS_TRAINING_ROWS])
    return {"x": x[train], "y": y[train], "x_test": x[test], "y_test": y[test]}


def _load_idx(name: str) -> Arrays:
    files = [
        Published(name, f"{_URLS[name]}/{file}.gz", sha256, _decompressed)
        for file, sha256 in zip(_IDX_FILES, _SHA256[name], strict=True)
    ]
    try:
        return {
            key: parse_idx(io.BytesIO(one.read()), one.file) for key, one in zip(KEYS, files, strict=True)
        }
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot load {name}: {error}. Put intact copies of {', '.join(_IDX_FILES)} (gzipped or not) "
            f"in $STABLE_PRIORS_DATA/{name}/."
        ) from error


def _decompressed(packed: bytes) -> bytes:
    try:
        return unzipped(io.BytesIO(packed)).read(MOST_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(error) from error


NAMED = (
    {"digits": _load_digits} | {name: partial(_load_idx, name) for name in _URLS} | {"cifar10": load_cifar10}
)
DEVELOPED_ON = ("digits", *_URLS)  # the data that shaped the defaults

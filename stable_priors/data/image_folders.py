"""Images from a folder that holds a folder for each class."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from stable_priors._util.progress import track
from stable_priors.data.arrays import Arrays
from stable_priors.data.cells import spelling
from stable_priors.data.limits import require_file, require_size

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_NOTES = re.compile(r"thumbs\.db|.*\.(txt|md|json|xml|csv|ini)", re.IGNORECASE)
_TRAIN, _TEST, _VALIDATION = (
    re.compile(rf"(.*[ _-])?({names})([ _-]?(set|data|images))?", re.IGNORECASE)
    for names in ("train|training", "test|testing", "val|valid|validation")
)
_GREY = ("1", "L", "LA")
_DEEP = ("I", "I;16", "I;16B", "F")  # more than a byte a pixel


def has_class_folders(folder: Path) -> bool:
    return bool(_subfolders(folder))


def read_images(folder: Path, size: tuple[int, ...] | None) -> Arrays:
    """Read `folder/CLASS/`, or `folder/train/CLASS/` with any `folder/test/CLASS/`, as the pixels are stored.

    If any image has colour, all are RGB. With a `size`, each is resized to that height and width.
    """
    train, test = _split(folder)
    training, testing = _labelled(train), _labelled(test) if test else {}
    if not training:
        raise ValueError("its folders hold no images")
    x, y = _pixels([*training, *testing], size), np.array([*training.values(), *testing.values()])
    if all(re.fullmatch("0|[1-9][0-9]{0,17}", name) for name in set(y)):
        y = y.astype(np.int64)
    rows = len(training)
    return {"x": x[:rows], "y": y[:rows]} | ({"x_test": x[rows:], "y_test": y[rows:]} if testing else {})


def read_any_images(
    folder: Path, size: tuple[int, ...] | None, test: bool
) -> tuple[list[Path], NDArray[Any]]:
    """Read the images of the training or the test part, whether or not they lie in their classes' folders."""
    part = _split(folder)[test]
    if not (paths := [path for path in sorted(part.rglob("*")) if _counts(path, part)] if part else []):
        raise ValueError("it has no test part" if test else "it holds no x.npy, no IDX files and no images")
    return paths, _pixels(paths, size)


def _split(folder: Path) -> tuple[Path, Path | None]:
    """Return the folders of the training and the test classes. A lone `train` may be a class."""
    parts = _subfolders(folder)
    train, test, validation = (
        [p for p in parts if n.fullmatch(p.name)] for n in (_TRAIN, _TEST, _VALIDATION)
    )
    if len(train) == 1 and len(test) < 2 and has_class_folders(train[0]):
        return train[0], next(iter(test + validation), None)
    if len(named := train + test + validation) > 1 and (train or len(named) == len(parts)):
        raise ValueError(
            f"the folders {[path.name for path in named]} look like parts of a split, not classes; it needs "
            "one train/ and at most one test/, each with a folder for each class"
        )
    return folder, None


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__"))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name))


def _counts(path: Path, folder: Path) -> bool:
    """Only hidden files and notes are passed over."""
    hidden = any(map(_is_hidden, path.relative_to(folder).parts))
    return not (hidden or path.is_dir() or _NOTES.fullmatch(path.name))


def _labelled(folder: Path) -> dict[Path, str]:
    """Map each file to its class."""
    counts = partial(_counts, folder=folder)
    for path in filter(counts, folder.iterdir()):
        if path.suffix.lower() in Image.registered_extensions():
            raise ValueError(f"the image {str(path)!r} is in no class's folder")
    files = {path: one for one in _subfolders(folder) for path in sorted(one.rglob("*")) if counts(path)}
    return {path: spelling(one.name) for path, one in files.items()}


def _pixels(paths: list[Path], size: tuple[int, ...] | None) -> NDArray[Any]:
    images: list[NDArray[Any]] = []
    for path in track(paths, "Images"):
        image = _read(path, size)
        first = images[0] if images else image
        if not images:
            require_size("the images", (len(paths), *image.shape), image.itemsize + 4)
        if (image.shape[:2], image.dtype) != (first.shape[:2], first.dtype):
            raise ValueError(
                f"{str(path)!r} has {image.shape[:2]} pixels of {image.dtype}, but {str(paths[0])!r} has "
                f"{first.shape[:2]} of {first.dtype}; data.image_size = [height, width] resizes them"
            )
        images.append(image)
    if any(image.ndim == 3 for image in images):
        images = [image if image.ndim == 3 else np.stack([image] * 3, -1) for image in images]
    return np.stack(images)


def _read(path: Path, size: tuple[int, ...] | None) -> NDArray[Any]:
    require_file(path)
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            _require_visible(stored, path)
            mode = "F" if stored.mode in _DEEP else "L" if stored.mode in _GREY else "RGB"
            image = (ImageOps.exif_transpose(stored) or stored).convert(mode)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{str(path)!r} cannot be read as an image: {error}") from None
    return np.asarray(image.resize((size[1], size[0]), Image.Resampling.BILINEAR) if size else image)


def _require_visible(image: Image.Image, path: Path) -> None:
    """Transparency is dropped, which must not leave a blank."""
    if image.has_transparency_data and image.mode not in _DEEP:
        *colours, alpha = np.ptp(np.asarray(image.convert("RGBA")), axis=(0, 1))
        if alpha and not any(colours):
            raise ValueError(
                f"{str(path)!r} is drawn only in its transparency, which is not read; flatten the images "
                "onto a background"
            )

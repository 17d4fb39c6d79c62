"""Read the rows to be labelled from any source that a run reads, with or without their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stable_priors.data.arrays import has_arrays, npz_keys, read_archive, read_folder, read_npy, read_npz
from stable_priors.data.cells import folded
from stable_priors.data.columns import ColumnFormat, as_numeral, distinct_cells, fault, refuse
from stable_priors.data.datasets import TABLES, TEXT, kind_of, reading, unknown_kind
from stable_priors.data.examples import Formats
from stable_priors.data.forms import Form
from stable_priors.data.inference import infer_formats
from stable_priors.data.named import NAMED, load_named
from stable_priors.data.sheets import is_position
from stable_priors.data.table_files import read_delimited
from stable_priors.settings.tables import DataSettings


@dataclass(frozen=True, eq=False)
class Unlabelled:
    x: Any  # as `Result.predict` takes it
    places: pd.Index | None = None  # each row's line or file, if it has one
    table: pd.DataFrame | None = None  # with every column that the file has, as it is written


@dataclass(frozen=True)
class Reader:
    """Reads new rows as a run's own were read."""

    data: DataSettings
    formats: Formats
    shape: tuple[int, ...]  # of one raw example
    form: Form | None = None

    def read(self, source: str, test: bool = False) -> Unlabelled:
        """Read a named data set, a file or a folder. With `test`, read the test part that it holds."""
        key = "x_test" if test else "x"
        if source in NAMED:
            return Unlabelled(load_named(source)[key])
        with reading(source) as path:
            kind = kind_of(str(path.absolute()))
            if kind == "/" and not has_arrays(path):
                return self._images(path, test)
            if kind == "/" or (test and path.name == "x.npy"):
                return self._part(read_folder(path if kind == "/" else path.parent, (key,)), key)
            if kind == ".npz":
                return self._archive(path, key)
            if kind != ".npy" and kind not in TABLES:
                raise unknown_kind()
            if test:
                raise ValueError("it has no test part")
            return self._array(read_npy(path)) if kind == ".npy" else self._table(self._frame(path, kind))

    @property
    def _names(self) -> list[str]:
        return [one.name for one in self.formats or ()]

    def _frame(self, path: Path, kind: str) -> pd.DataFrame:
        """A header is found by the label's name. That may be absent now, so another column stands in."""
        data, used = self.data, [one.name for one in self.formats or () if one.is_used]
        words = [name for name in [*used, data.label] if name and not is_position(name)]
        has_header = True if data.header is None and words else data.header
        data = replace(data, label=[*words, data.label or "-1"][0], header=has_header)
        if kind in TEXT:
            return read_delimited(path, data, may_be_one_column=self.shape == (1,))
        return TABLES[kind](path, data)

    def _table(self, frame: pd.DataFrame) -> Unlabelled:
        names = [folded(name) for name in frame.columns]
        is_numbered = names == [str(at) for at in range(len(names))]
        # Under a header of numbers, the run's own names may all be there, but in another order.
        by_name = self.formats and (not is_numbered or set(names) == set(self._names))
        x = frame if by_name else frame.iloc[:, self._inputs_among(names)]
        x = x.set_axis(self._names, axis=1) if self.formats and not by_name else x
        if self.formats and not self.data.decimal:
            refuse(_doubtful_marks(x, self.formats, self.data))
        return Unlabelled(x, frame.index if frame.index.name == "line" else None, frame)

    def _inputs_among(self, names: Sequence[str]) -> list[int]:
        """Match columns by position: there are as many as the run had, or one more for the label."""
        if len(self.shape) != 1:
            raise ValueError(f"it is a table, and the run's examples have shape {self.shape}")
        label, positions = folded(self.data.label or ""), list(range(len(names)))
        is_extra = len(names) == self.shape[0] + 1
        if label and not is_position(label) and label in names:
            del positions[names.index(label)]
        elif is_extra and is_position(label) and -len(names) <= int(label) < len(names):
            del positions[names.index(label) if label in names else int(label)]
        if len(positions) != self.shape[0]:
            advice = "; name the one that holds the labels with --label" if is_extra else ""
            raise ValueError(
                f"it has {len(positions)} columns of inputs, which are matched by position, and the run had "
                f"{self.shape[0]}{advice}"
            )
        return positions

    def _archive(self, path: Path, key: str) -> Unlabelled:
        if self.form and self.form.parts:
            names = {name: str(name) for name in self.form.names}
            if key != "x" or not set(names.values()) <= set(npz_keys(path)):
                raise ValueError(f"the model takes several arrays, so it must hold {list(names.values())}")
            arrays = read_npz(path, tuple(names.values()))
            return Unlabelled({name: arrays[spelt] for name, spelt in names.items()})
        return self._part(read_archive(path), key)

    def _part(self, arrays: dict[str, Any], key: str) -> Unlabelled:
        if key not in arrays:
            raise ValueError(f"it has no array named {key}")
        return self._array(arrays[key])

    def _array(self, array: Any) -> Unlabelled:
        if array.dtype.names and array.ndim == 1:
            return self._table(pd.DataFrame(array))
        if array.ndim == 2 and len(self.shape) == 1 and array.shape[1:] != self.shape:
            array = array[:, self._inputs_among([str(at) for at in range(array.shape[1])])]
        return Unlabelled(array)

    def _images(self, folder: Path, test: bool) -> Unlabelled:
        from stable_priors.data.image_folders import read_any_images  # Pillow is slow to import

        paths, x = read_any_images(folder, self.data.image_size, test)
        if (*x.shape[1:], 3) == self.shape:  # as a grey image was read among the run's coloured ones
            x = np.stack([x] * 3, -1)
        return Unlabelled(x, pd.Index([path.relative_to(folder).as_posix() for path in paths], name="file"))


def _doubtful_marks(
    frame: pd.DataFrame, formats: Sequence[ColumnFormat], data: DataSettings
) -> Iterator[str]:
    """Find cells such as 1,234 that the run would read as thousands, in a file that may not mean that."""
    stored = {one.name: one.decimal for one in formats if one.kind == "number" and one.decimal}
    frame = frame.iloc[:, [at for at, name in enumerate(frame.columns) if folded(name) in stored]]
    for (_, column), here in zip(frame.items(), infer_formats(frame, data, {}), strict=True):
        if here.decimal == (mark := stored[here.name]) or column.dtype.kind in "biuf":
            continue
        codes, cells = distinct_cells(column)
        unclear = [at for at, cell in enumerate(cells) if mark not in str(cell) and _is_ambiguous(cell)]
        if unclear:
            reason = f"can be read in two ways, and the run's decimal mark was {mark!r}; set data.decimal"
            yield fault(column, np.isin(codes, unclear), reason)


def _is_ambiguous(cell: Any) -> bool:
    return bool(set(str(cell)) & set(".,") and (written := as_numeral(cell)) and written.is_ambiguous)

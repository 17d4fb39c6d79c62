"""A user's examples, read and hashed once."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.cells import folded
from stable_priors.data.columns import ColumnFormat, refuse
from stable_priors.data.encoding import as_rows
from stable_priors.data.forms import Form, is_nested, whole_kind
from stable_priors.data.inference import infer_table
from stable_priors.data.sample import Inputs, as_array, as_inputs, as_pair, content_hash
from stable_priors.data.table import Table, as_frame
from stable_priors.settings.tables import DataSettings, FeatureSettings

Formats = tuple[ColumnFormat, ...] | None


@dataclass(frozen=True, eq=False)
class Examples:
    x: Inputs
    y: Any
    groups: NDArray[np.intp] | None = None  # each row's, numbered from 0
    test: "Examples | None" = None
    is_frame: bool = False
    is_bytes: bool = False
    form: Form | None = None  # unless x came as one array of reals; nested arrays are packed into a matrix
    per_token: bool = False  # whether y has a label for each position
    zero: float = 0.0  # how the hash names a label of 0; a stored one may have -0.0

    @classmethod
    def read(
        cls, x: Any, y: Any, test: Any, groups: Any, data: DataSettings, features: FeatureSettings
    ) -> Self:
        """Check the inputs. A data frame becomes a table, and so does an array whose columns are named."""
        if groups is not None:
            data = replace(data, group=None)
        x = as_frame(x)
        is_frame, is_bytes = isinstance(x, pd.DataFrame | Table), getattr(x, "dtype", None) == np.uint8
        x, form = _packed(x, y)
        if not is_frame and (features.ignore or features.categorical or data.group or data.missing):
            x = pd.DataFrame(_matrix(x, form, data))
        inputs = as_inputs(infer_table(x, data, features) if isinstance(x, pd.DataFrame) else x)
        form = form or (Form("int32", inputs.shape[1:]) if features.integers else None)
        codes = _groups_in(inputs) if groups is None else group_codes(groups, len(inputs))
        examples = cls(inputs, y, codes, None, is_frame, is_bytes, form)
        pair = as_pair(test, "test")
        return replace(examples, test=pair and examples._alike(*pair))

    @property
    def formats(self) -> Formats:
        return self.x.formats if isinstance(self.x, Table) else None

    @cached_property
    def sha256(self) -> str:
        """Hash the values as float32, and exactly too if they are nested, or integers that it would round."""
        rows, numbers = content_hash(self.x, self.y, self.zero), self._numbers
        if self.form and self.form.parts:
            layout = [(path, leaf.shape) for path, leaf in self.form.leaves()]
            rows = _digest(rows.encode(), ascii(layout).encode())
        is_wide = self.form and numbers.dtype == np.float64
        if is_wide and (rounded := np.abs(numbers - numbers.astype(np.float32)) > 0).any():
            rows = _digest(rows.encode(), np.where(rounded, numbers, 0).astype("<f8", order="C").data)
        return rows if self.groups is None else _digest(rows.encode(), self.groups.astype("<i8").data)

    @cached_property
    def key(self) -> str:
        """Hash all that a run reads of them: the columns' formats, float64 and the test rows too."""
        numbers = self._numbers
        exact = np.ascontiguousarray(numbers).data if numbers.dtype == np.float64 else b""
        rest = (
            self.sha256,
            self.formats,
            self.is_frame,
            self.is_bytes,
            self.form,
            self.test and self.test.key,
        )
        return _digest(ascii(rest).encode(), exact)

    @property
    def _numbers(self) -> NDArray[Any]:
        return self.x.numbers if isinstance(self.x, Table) else self.x

    def _alike(self, x: Any, y: Any) -> "Examples":
        """Read test rows as these were read. They count by group if they have the groups' column."""
        x = as_frame(x)
        inputs, groups = read_like(x, self.formats, self.x.shape[1:], "test x", self.form), None
        name = next((one.name for one in self.formats or () if one.kind == "group"), None)
        for column in x.columns if isinstance(x, pd.DataFrame) else ():
            if folded(column) == name:
                groups = group_codes(x[column], len(x))
        return Examples(inputs, y, groups)


def read_like(
    x: Any, formats: Formats, shape: tuple[int, ...], name: str = "x", form: Form | None = None
) -> Inputs:
    """Read new inputs as those of a sample were read. No row's reading depends on another row.

    If the sample was a table, a frame's columns are found by name, and an array's by position.
    """
    if form and form.parts:
        return as_inputs(form.pack(x, name), name)
    x = as_frame(x)
    if isinstance(x, pd.DataFrame) and formats:
        return as_inputs(Table.like(formats, x), name)
    if isinstance(x, pd.DataFrame):
        x = as_rows(Table.like([ColumnFormat(folded(column)) for column in x.columns], x), None)
    inputs = as_inputs(x, name)
    if inputs.shape[1:] != shape:
        raise ValueError(f"{name} needs rows of shape {shape}, got an array of shape {inputs.shape}")
    return (
        Table.like(formats, pd.DataFrame(inputs, columns=[one.name for one in formats]))
        if formats
        else inputs
    )


def _packed(x: Any, y: Any) -> tuple[Any, Form | None]:
    """Return nested arrays as one matrix, and the form of any inputs but plain reals."""
    if is_nested(x, len(as_array(y, "y"))):
        form = Form.of(x)
        return form.pack(x), form
    x = x if isinstance(x, pd.DataFrame | Table) else as_array(x, "x")
    return x, Form(kind, x.shape[1:]) if (kind := whole_kind(x)) else None


def _matrix(x: Any, form: Form | None, data: DataSettings) -> Any:
    if form and form.parts:
        raise ValueError(
            f"features.ignore, features.categorical, data.missing and data.group name a table's columns, and "
            f"x is a {form.kind}; leave arrays out of it yourself, and pass groups="
        )
    if len(shape := (inputs := as_inputs(x)).shape) != 2:
        if data.group:
            raise ValueError(
                f"data.group names a column, and rows of shape {shape[1:]} have none; pass groups="
            )
        raise ValueError("features.ignore, features.categorical and data.missing need a table or a matrix")
    return inputs


def _groups_in(inputs: Inputs) -> NDArray[np.intp] | None:
    if not isinstance(inputs, Table):
        return None
    for at in (at for at, one in enumerate(inputs.formats) if one.kind == "group"):
        if (missing := np.isnan(inputs.numbers[:, at]) & ~inputs.is_word(at)).any():
            refuse([inputs.fault(missing, at, "is missing, and every row needs its group")])
        return pd.factorize(inputs.texts(at))[0]
    return None


def group_codes(groups: Any, rows: int) -> NDArray[np.intp] | None:
    if np.shape(groups) not in ((rows,), (rows, 1)):
        raise ValueError(
            f"groups needs one name or number for each of {rows} rows, got shape {np.shape(groups)}"
        )
    frame = pd.DataFrame({"groups": np.ravel(np.asarray(groups))})
    return _groups_in(infer_table(frame, DataSettings(group="groups"), FeatureSettings()))


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()

"""From a table to rows of numbers, by an encoding that is fitted on the set-aside slice alone.

A row's numbers depend only on that row and the slice. The other rows can cause a refusal, and nothing else.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import TypeAdapter

from stable_priors.data.columns import refuse
from stable_priors.data.limits import require_size
from stable_priors.data.table import FOR_TEXT, Table

_MOST_CATEGORIES = 64


@dataclass(frozen=True)
class Column:
    """Gives its number if it has a `fill`, then 1 or 0 for each category. With neither, it is left out."""

    name: str
    fill: float | None = None  # stands in for a missing number
    categories: tuple[str, ...] = ()  # "nan" is that of a missing cell; any other cell is in none

    @property
    def width(self) -> int:
        return (self.fill is not None) + len(self.categories)


_COLUMNS = TypeAdapter(tuple[Column, ...])


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, aside: Table) -> "Encoding":
        columns = tuple(_fit_column(aside, at) for at in range(len(aside.formats)))
        if not any(column.width for column in columns):
            raise ValueError(
                "no column is left to learn from: each is ignored, empty, or a different word in each row"
                + (f"; {FOR_TEXT}" if aside.words.keys() & aside.used else "")
            )
        return cls(columns)

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> "Encoding":
        return cls(_COLUMNS.validate_json(array.item()))

    def to_array(self) -> NDArray[Any]:
        """Return JSON text as an array, which an .npz file holds without a pickle."""
        return np.array(_COLUMNS.dump_json(self.columns).decode())

    @property
    def left_out(self) -> list[str]:
        return [column.name for column in self.columns if not column.width]

    @property
    def is_number(self) -> NDArray[np.bool_]:
        """Which of the encoded values are numbers, and not the 1 or 0 of a category."""
        return np.array(
            [at == 0 and column.fill is not None for column in self.columns for at in range(column.width)]
        )

    def __call__(self, table: Table) -> NDArray[np.float64]:
        """Find each column by its name, and encode it."""
        require_size("the encoded table", (len(table), sum(column.width for column in self.columns)), 8)
        positions = {name: at for at, name in enumerate(table.names)}
        parts = []
        for column in (column for column in self.columns if column.width):
            at = positions[column.name]
            if column.fill is not None:
                numbers = table.numbers[:, at]
                parts.append(np.where(np.isnan(numbers), column.fill, numbers)[:, None])
            if column.categories:
                codes = table.places(at, column.categories)
                parts.append(codes[:, None] == np.arange(len(column.categories)))
        return np.concatenate(parts, axis=1, dtype=np.float64)


def as_rows(x: ArrayLike | Table, encoding: Encoding | None) -> NDArray[Any]:
    """Return the inputs as numbers. With no encoding, a table must hold nothing else."""
    if not isinstance(x, Table):
        return np.asarray(x)
    if encoding:
        return encoding(x)
    reason = "is not a number, and only fitted features, such as 'scale', encode words and missing cells"
    refuse(x.fault(bad, at, reason) for at in x.used if (bad := ~np.isfinite(x.numbers[:, at])).any())
    return x.numbers[:, x.used]


def _fit_column(aside: Table, at: int) -> Column:
    name, kind, numbers = aside.formats[at].name, aside.formats[at].kind, aside.numbers[:, at]
    if not aside.formats[at].is_used:
        return Column(name)
    if kind == "category" or aside.is_word(at).any():
        # Ties keep the order of first appearance, so the words' spelling does not matter.
        counts = Counter(aside.texts(at)).most_common(_MOST_CATEGORIES)
        repeats = any(count > 1 for text, count in counts if text != "nan")
        return Column(name, None, tuple(text for text, _ in counts) if repeats or kind == "category" else ())
    if (missing := np.isnan(numbers)).all():
        return Column(name)
    return Column(name, float(np.median(numbers[~missing])), ("nan",) if missing.any() else ())

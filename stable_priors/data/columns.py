"""How one column of a table is written. Once that is settled, each of its cells is read on its own."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.cells import MISSING, SPELT_OUT, TYPED, Numeral, folded, numeral, spelling
from stable_priors.data.plain import TEXT, Plain, fractions_in, plain_fractions, plain_numbers

Kind = Literal["number", "word", "category", "group", "ignored"]

LARGEST = float(np.finfo(np.float32).max)

_EXACT = 2**53  # beyond this a float cannot tell whole numbers apart
_SINGLE_EXACT = 2**24
_MOST_NAMED = 100


class Cells(NamedTuple):
    numbers: NDArray[np.float64]  # NaN where a cell is a word or is missing
    words: NDArray[Any] | None  # "" where a cell is not one; None if none is


@dataclass(frozen=True)
class ColumnFormat:
    name: str  # folded
    kind: Kind = "number"  # in the last three, numbers and words alike are only names
    decimal: str | None = "."  # None if no cell has shown it
    unit: str = ""
    cased: bool = False  # whether words that differ only in letter case are different
    missing: tuple[str, ...] = ()  # beside the usual ones
    literal: tuple[str, ...] = ()
    lost_word: str = ""  # one of its words that pandas reads as NaN, if it had no NaN of its own

    @property
    def is_used(self) -> bool:
        return self.kind not in ("group", "ignored")

    @property
    def _is_bare(self) -> bool:
        return self.kind == "number" and not self.unit

    def read(self, column: pd.Series, plain: Plain | None = None) -> Cells:
        """Read every cell. One that does not fit a column of numbers is left as a word.

        `plain` is the column's `plain_numbers`, if they are known already.
        """
        if self._is_bare and (numbers := self._at_once(column, plain)) is not None:
            return Cells(self._less_missing(numbers, column.dtype), None)
        is_fraction = fractions_in(column, self.decimal if self._is_bare else None, self.missing).found
        codes = np.full(len(column), -1)  # a missing cell has the code -1 too
        codes[~is_fraction], distinct = distinct_cells(column, ~is_fraction)
        values = [*map(self.value, distinct), math.nan]
        numbers = np.array([math.nan if isinstance(value, str) else value for value in values])[codes]
        words = np.array([value if isinstance(value, str) else "" for value in values], object)
        if is_fraction.any():
            numbers[is_fraction] = self._less_missing(plain_fractions(column, is_fraction))
        return Cells(numbers, words[codes] if any(words) else None)

    def value(self, cell: Any) -> float | str:
        """Return a cell's number, its word, or NaN if it is missing."""
        text = spelling(cell)
        word = text if self.cased else folded(text)
        if text in self.literal and self.kind != "number":
            return word
        if folded(text) in MISSING or text in self.missing:
            return math.nan
        written = as_numeral(cell)
        number = None if written is None else self._number(written)
        if number is None or (self.kind != "number" and _EXACT <= abs(number) < math.inf):
            return word
        if number in self._missing_numbers():
            return math.nan
        is_fraction = self.kind == "category" and abs(number) < _SINGLE_EXACT and number % 1
        return float(str(np.float32(number))) if is_fraction else number  # one name in either precision

    def misfit(self, cell: Any) -> str:
        """Say why a cell is not one of this column's numbers, and what to do."""
        written = as_numeral(cell)
        if written is None:
            return (
                "is a word in a column of numbers; correct it, list it in data.missing, or name the column "
                "in features.categorical or features.ignore"
            )
        if written.unit != self.unit:
            cause = f"is not in its column's unit, {self.unit!r}" if self.unit else "alone has a unit"
            return f"{cause}; correct it, or if the cells are codes, name the column in features.categorical"
        if written.is_ambiguous:
            low, high = sorted(written.values.values(), key=abs)
            return (
                f"may be {low:g} or {high:g}; name the decimal mark in data.decimal, or drop the other marks"
            )
        return f"does not fit its column's decimal mark, {self.decimal!r}; correct it, or set data.decimal"

    def _number(self, written: Numeral) -> float | None:
        if written.unit != self.unit and (written.unit or any(written.values.values())):  # 0 needs no unit
            return None
        if self.decimal:
            return written.values.get(self.decimal)
        return None if written.is_ambiguous else next(iter(written.values.values()))

    def _missing_numbers(self, dtype: Any = None) -> list[float]:
        """Return the codes for a missing number, and what float32 makes of them."""
        codes = [n.values["."] for n in map(numeral, self.missing) if n and "." in n.values and not n.unit]
        is_single = dtype is not None and str(dtype).lower() == "float32"
        rounded = (code for code in codes if (is_single or code % 1) and abs(code) <= LARGEST)
        return codes + [float(np.float32(code)) for code in rounded]

    def _less_missing(self, numbers: NDArray[np.float64], dtype: Any = None) -> NDArray[np.float64]:
        if not self.missing:
            return numbers
        return np.where(np.isin(numbers, self._missing_numbers(dtype)), np.nan, numbers)

    def _at_once(self, column: pd.Series, plain: Plain | None) -> NDArray[np.float64] | None:
        if column.dtype.kind in "biuf":
            return column.to_numpy(np.float64, na_value=np.nan)
        plain = plain or plain_numbers(column)
        return plain.numbers if plain and (self.decimal == "." or not plain.has_points) else None


def as_numeral(cell: Any) -> Numeral | None:
    """Read a cell of any type as a number, if it is one."""
    number = float(cell) if isinstance(cell, TYPED) else SPELT_OUT.get(folded(cell))
    return numeral(str(cell)) if number is None else Numeral(dict.fromkeys(".,", number))


def distinct_cells(
    column: pd.Series, rows: NDArray[np.bool_] | None = None
) -> tuple[NDArray[np.intp], list[Any]]:
    """Number the cells of a column, or those of some rows, and list the distinct ones."""
    cells = column.array if column.dtype == TEXT else column.to_numpy(object)
    try:
        codes, distinct = pd.factorize(cells if rows is None or rows.all() else cells[rows])
    except TypeError as error:
        raise ValueError(f"each cell of a table must be one number or word: {error}") from None
    return codes, [
        c.decode(errors="backslashreplace") if isinstance(c, bytes) else c for c in distinct.tolist()
    ]


def place(index: pd.Index, row: int, column: str) -> str:
    """Name a cell for a message: by its line in a file, or else by its row."""
    return f"{'line' if index.name == 'line' else 'row'} {index[row]}, column {column!r}"


def fault(column: pd.Series, bad: NDArray[np.bool_], reason: str) -> str:
    """Describe the first of a column's cells that are marked `bad`."""
    row, others = int(bad.argmax()), int(bad.sum()) - 1
    more = f" (and {others:,} more)" if others else ""
    cell = spelling(column.iloc[row])[:80]
    return f"{place(column.index, row, folded(column.name))}{more}: {cell!r} {reason}"


def refuse(faults: Iterable[str]) -> None:
    """Refuse with all the faults in one message, if there are any."""
    if found := list(faults):
        more = [f"{len(found) - _MOST_NAMED:,} more are not shown"] if found[_MOST_NAMED:] else []
        raise ValueError(". Also, ".join(found[:_MOST_NAMED] + more))

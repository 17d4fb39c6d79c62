"""A table: named columns whose cells are numbers, words or missing."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from stable_priors.data.cells import find_column, folded
from stable_priors.data.columns import LARGEST, ColumnFormat, fault, place, refuse
from stable_priors.data.limits import require_table_size
from stable_priors.data.plain import Written, by_column, columns_of

FOR_TEXT = "free text must first be made into embeddings or tokens, as experiments/text/README.md shows"


@dataclass(frozen=True, eq=False)
class Table:
    """Rows are indexed as an array's are. A cell's value depends only on itself and its column's format."""

    formats: tuple[ColumnFormat, ...]
    numbers: NDArray[np.float64]  # [row, column], NaN where a cell is a word or is missing
    words: dict[int, NDArray[Any]]  # for each column that has any, with "" where a cell is not one
    index: pd.Index  # what a message calls each row
    categorical: tuple[int, ...] = ()  # the columns whose dtype says so
    titles: tuple[str, ...] = ()  # the columns' names in their own letter case

    @classmethod
    def read(
        cls, frame: pd.DataFrame, formats: Sequence[ColumnFormat], columns: Iterable[Written] = ()
    ) -> tuple["Table", list[str]]:
        """Read a frame that has these columns in this order, and describe the cells that do not fit.

        `columns` is the frame's `columns_of`, if that is known already.
        """
        require_table_size(len(frame), len(frame.columns), bytes_each=8)
        numbers, words, faults = np.empty(frame.shape, order="F"), {}, []

        def filled(job: tuple[int, tuple[ColumnFormat, Written]]) -> tuple[pd.Series, NDArray[Any] | None]:
            at, (format_, (column, plain)) = job
            numbers[:, at], found = format_.read(column, plain)
            return column, found

        jobs = enumerate(zip(formats, columns or columns_of(frame), strict=True))
        for at, (column, found) in enumerate(by_column(filled, jobs, frame)):
            format_ = formats[at]
            if found is not None:
                words[at] = found
            if format_.kind != "number":
                continue
            if found is not None:
                faults.append(fault(column, found != "", format_.misfit(column.iloc[np.argmax(found != "")])))
            elif (beyond := np.abs(numbers[:, at]) > LARGEST).any():
                faults.append(fault(column, beyond, "is infinite, or beyond float32"))
        categorical = tuple(at for at, dtype in enumerate(frame.dtypes) if dtype == "category")
        titles = tuple(map(str, frame.columns))
        return cls(tuple(formats), numbers, words, frame.index, categorical, titles), faults

    @classmethod
    def like(cls, formats: Sequence[ColumnFormat], frame: pd.DataFrame) -> "Table":
        """Read new rows as another table was read, finding the columns that it used by their names."""
        used, names = [one for one in formats if one.is_used], [folded(name) for name in frame.columns]
        positions = {name: at for at, name in enumerate(names)}
        wanted = {one.name for one in used}
        distinct_names([name for name in names if name in wanted])
        at = [positions[one.name] if one.name in positions else find_column(one.name, names) for one in used]
        table, faults = cls.read(frame.iloc[:, at], used)
        refuse([*faults, *_lost_words(frame.iloc[:, at], used)])
        return table

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.formats)

    @property
    def used(self) -> list[int]:
        """The columns that features may read."""
        return [at for at, one in enumerate(self.formats) if one.is_used]

    @property
    def is_all_text(self) -> bool:
        """Whether the columns that are used hold nothing but words, of which over half are distinct."""

        def is_text(column: int) -> bool:
            words = self.texts(column)[self.is_word(column)]
            return self.formats[column].kind == "word" and 2 * len(set(words)) > len(words)

        worded, others = self.words.keys() & self.used, [at for at in self.used if at not in self.words]
        return bool(worded and all(map(is_text, worded)) and np.isnan(self.numbers[:, others]).all())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Table":
        words = {column: cells[rows] for column, cells in self.words.items()}
        return replace(self, numbers=self.numbers[rows], words=words, index=self.index[rows])

    def is_word(self, column: int) -> NDArray[np.bool_]:
        return self.words[column] != "" if column in self.words else np.zeros(len(self), bool)

    def texts(self, column: int) -> NDArray[Any]:
        """Return a column as categories: its words, its numbers spelt out, and "nan" for a missing cell."""
        codes, distinct = pd.factorize(self.numbers[:, column] + 0.0, use_na_sentinel=False)
        spelt = distinct.astype(str).astype(object)[codes]
        return np.where(self.is_word(column), self.words.get(column, ""), spelt)

    def places(self, column: int, categories: Sequence[str]) -> NDArray[np.intp]:
        """Find each of a column's `texts` among the categories, or give -1, without spelling its numbers."""
        found, numbers = np.full(len(self), -1), self.numbers[:, column]
        for at, text in enumerate(categories):
            with suppress(ValueError):  # it is a word
                if str(number := np.float64(text) + 0.0) == text:
                    found[np.isnan(numbers) if np.isnan(number) else numbers == number] = at
        if column in self.words:
            codes, distinct = pd.factorize(self.words[column])
            of_words = pd.Index(categories, dtype=object).get_indexer(distinct)[codes]
            found = np.where(self.is_word(column), of_words, found)
        return found

    def fault(self, bad: NDArray[np.bool_], column: int, reason: str) -> str:
        """Describe the first cell of a column that is marked `bad`."""
        row = int(bad.argmax())
        return (
            f"{place(self.index, row, self.formats[column].name)}: {self.texts(column)[row][:80]!r} {reason}"
        )

    def digest_of_words(self) -> bytes:
        """Hash what `numbers` leaves out. That is nothing if all cells are numbers, as in an array."""
        columns = [
            (column, self.texts(column).tolist()) for column in sorted({*self.words, *self.categorical})
        ]
        return hashlib.sha256(ascii(columns).encode()).digest() if columns else b""


def as_frame(x: Any) -> Any:
    """Return an Arrow table as a data frame, so that its columns keep their names, and all else as it is."""
    return x.to_pandas() if isinstance(x, pa.Table | pa.RecordBatch) else x


def require_more_than_text(x: Any) -> None:
    """Refuse a table that no feature map could read, though a few of its texts may repeat by chance."""
    if isinstance(x, Table) and x.is_all_text:
        columns = ", ".join(repr(x.names[at]) for at in x.used if at in x.words)
        raise ValueError(
            f"the table has nothing but text that seldom repeats, in column {columns}; {FOR_TEXT}. "
            "If the cells are categories, name the column in features.categorical"
        )


def _lost_words(frame: pd.DataFrame, formats: Sequence[ColumnFormat]) -> Iterator[str]:
    for at, format_ in enumerate(formats):
        if format_.lost_word and (missing := frame.iloc[:, at].isna().to_numpy()).any():
            reason = (
                f"may be the word {format_.lost_word!r}, which this column had and pandas reads as missing; "
                'read the file with keep_default_na=False, and write a cell that is missing as ""'
            )
            yield fault(frame.iloc[:, at], missing, reason)


def distinct_names(columns: Sequence[Any] | pd.Index) -> tuple[str, ...]:
    names = pd.Index([folded(name) for name in columns])
    if names.has_duplicates:
        raise ValueError(
            f"two columns are named {names[names.duplicated()][0]!r}, apart from case and spaces"
        )
    return tuple(names)

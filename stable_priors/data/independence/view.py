"""Any examples as one matrix of numbers, for the tests of independence."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.cells import folded
from stable_priors.data.examples import Examples
from stable_priors.data.table import Table

_DATE = r"\d{1,4}([-/.])\w{1,9}(\1\d{1,4})?([ t].*)?|\d{1,2}:\d\d.*|\w+ \w+,? \d{4}"
_UNGUESSED = ("%H:%M:%S", "%H:%M", "%d-%b-%y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y")
_TIME = re.compile(
    r"(.*[ _.])?(t|ts|time|timestamp|date|datetime|year|quarter|month|week|day|hour|minute|second|step|frame)"
)
_OWNER = re.compile(r"(.*[ _.])?(id|patient|subject|participant|user|customer|speaker|session)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_AT_ONCE = 16  # columns

BLOCK = 2**10  # rows that stay in the processor's cache


@dataclass(frozen=True, eq=False)
class View:
    values: NDArray[Any]  # [row, column]; a word stands as its place in the alphabet, and a date as its time
    names: tuple[str, ...]
    used: NDArray[np.bool_]  # whether features may read the column
    is_name: NDArray[np.bool_]  # whether its numbers are only names
    is_date: NDArray[np.bool_]
    labels: NDArray[Any]  # as numbers
    groups: NDArray[np.intp] | None
    has_columns: bool  # as a table or a matrix has, and an image has not
    titles: tuple[str, ...]  # the names, with their words apart: PassengerId is passenger id

    @classmethod
    def of(cls, examples: Examples) -> Self:
        x, y = examples.x, np.asarray(examples.y)
        first = y.reshape(len(y), -1)[:, 0]
        labels = first.astype(np.float64) if y.dtype.kind == "f" else _codes(first)
        if examples.per_token:
            labels = np.unique(y, axis=0, return_inverse=True)[1].ravel()
        if not isinstance(x, Table):
            values = x.reshape(len(x), -1)
            no, names = np.zeros(values.shape[1], bool), tuple(map(str, range(values.shape[1])))
            names = examples.form.columns if examples.form and examples.form.parts else names
            return cls(values, names, ~no, no, no, labels, examples.groups, x.ndim == 2, names)
        values, is_name, is_date = x.numbers.copy(), *np.zeros((2, x.shape[1]), bool)
        used = np.array([one.is_used for one in x.formats])
        for at, one in enumerate(x.formats):
            if at in x.words or one.kind in ("category", "group"):
                codes, distinct = pd.factorize(x.texts(at), sort=True)
                times = _times(distinct)
                is_date[at], is_name[at] = times is not None, times is None
                values[:, at] = codes if times is None else times[codes]
                used[at] &= len(distinct) < len(x)  # a different word in each row gives no feature
        titles = tuple(folded(_HUMP.sub(" ", title)) for title in x.titles or x.names)
        view = cls(values, x.names, used, is_name, is_date, labels, examples.groups, True, titles)
        return view._with_dates_of(x.index)

    def _with_dates_of(self, index: pd.Index) -> Self:
        """Add the levels of an index that has dates, as columns that no feature reads."""
        levels = [index.get_level_values(at) for at in range(index.nlevels)]
        is_date = [isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) for level in levels]
        if not any(is_date):
            return self
        names = tuple(folded(level.name or "the index") for level in levels)
        columns = [
            _seconds(one) if is_it else pd.factorize(one)[0]
            for one, is_it in zip(levels, is_date, strict=True)
        ]
        return replace(
            self,
            values=np.column_stack([self.values, *columns]),
            names=self.names + names,
            titles=self.titles + names,
            used=np.append(self.used, np.zeros(len(levels), bool)),
            is_name=np.append(self.is_name, np.logical_not(is_date)),
            is_date=np.append(self.is_date, is_date),
        )

    def is_named_as_time(self, column: int) -> bool:
        return bool(_TIME.fullmatch(self.titles[column]))

    def is_named_as_owner(self, column: int) -> bool:
        return bool(_OWNER.fullmatch(self.titles[column]))

    def __len__(self) -> int:
        return len(self.values)

    def columns(self, wanted: Sequence[int]) -> Iterator[NDArray[Any]]:
        """Yield a copy of each of these columns. To read them one by one would fetch every row each time."""
        for first in range(0, len(wanted), _AT_ONCE):
            some = wanted[first : first + _AT_ONCE]
            copies = np.empty((len(some), len(self)), self.values.dtype)
            for row in range(0, len(self), BLOCK):
                copies[:, row : row + BLOCK] = self.values[row : row + BLOCK, some].T
            yield from copies

    def take(self, rows: Any) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.values[rows], labels=self.labels[rows], groups=groups)

    def one_for_each_group(self) -> Self:
        return (
            self if self.groups is None else self.take(np.sort(np.unique(self.groups, return_index=True)[1]))
        )


def spread(places: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """Pick at most so many, at even steps from the first to the last."""
    return places[np.linspace(0, len(places) - 1, min(most, len(places))).astype(int)]


def _codes(labels: NDArray[Any]) -> NDArray[np.intp]:
    return pd.factorize(labels.astype(str) if labels.dtype == object else labels, sort=True)[0]


def _times(words: NDArray[Any]) -> NDArray[np.float64] | None:
    """Return each word's time in seconds, if nearly all are dates in one format."""
    text = pd.Series(words, dtype=object)
    if len(text) < 8 or text.head(50).str.fullmatch(_DATE).mean() < 0.9:
        return None
    guess = pd.tseries.api.guess_datetime_format
    has_months = text.head(50).str.contains("[A-Za-z]{3}").mean() > 0.9  # by name, so no order is in doubt
    with warnings.catch_warnings(action="ignore"):  # of a day that can only come first
        formats = [guess(text[0].upper(), dayfirst=first) for first in (False, True)]
        for format_ in filter(None, ["ISO8601", *formats, *_UNGUESSED, "mixed" if has_months else None]):
            times = pd.to_datetime(text.str.upper(), format=format_, errors="coerce", utc=True)
            if times.isna().sum() <= 1:  # the missing cell
                return _seconds(pd.DatetimeIndex(times))
    return None


def _seconds(dates: Any) -> NDArray[np.float64]:
    times = dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates
    return np.asarray((times - times.min()).total_seconds())

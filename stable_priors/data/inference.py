"""Settle how each column of a table is written, from the user's settings and the column's own cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from stable_priors.data.cells import MISSING, TYPED, find_column, folded, spelling
from stable_priors.data.columns import ColumnFormat, Kind, as_numeral, distinct_cells, fault, refuse
from stable_priors.data.plain import Plain, Written, by_column, columns_of, fractions_in
from stable_priors.data.table import FOR_TEXT, Table, distinct_names
from stable_priors.settings.tables import DataSettings, FeatureSettings

SEPARATOR = "separator"  # the key in a frame's `attrs` for that of its file

_HEAD = 200  # cells that settle a long column of plain numbers
_LOST = {"None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "#NA"}  # by pandas
_SYMBOLS = set("%$€£¥₹")
_FEWEST_AMOUNTS = 5  # with any other unit; fewer are names, as in 1st, 2nd and 3rd


@dataclass
class _Evidence:
    """What a column's cells show, counted by cell."""

    words: int = 0
    units: Counter[str] = field(default_factory=Counter)  # "" is a bare number's
    amounts: Counter[str] = field(default_factory=Counter)  # distinct numbers with each unit
    proofs: Counter[str] = field(default_factory=Counter)  # cells that allow only this decimal mark
    grouped: Counter[str] = field(default_factory=Counter)  # those of them that also mark the thousands
    ambiguous: Counter[str] = field(default_factory=Counter)  # cells such as 1.234, by their mark
    small_wholes: int = 0  # distinct numbers from 1 to 999 that are written with no mark
    has_fractions: bool = False

    @classmethod
    def of(cls, column: pd.Series, missing: tuple[str, ...], plain: Plain | None = None) -> "_Evidence":
        if plain and plain.is_whole:
            return cls()
        if column.dtype.kind in "biuf":
            numbers = column.to_numpy(np.float64, na_value=np.nan)
            return cls(has_fractions=bool((np.abs(numbers - np.trunc(numbers)) > 0).any()))
        if plain and len(column) > _HEAD:
            head = cls.of(column.iloc[:_HEAD], missing)
            if head.mark == "." or not plain.has_points:
                return head
        found, fractions = cls(), fractions_in(column, ".,", missing)
        codes, distinct = distinct_cells(column, ~fractions.found)
        cells = list(zip(distinct, np.bincount(codes[codes >= 0]).tolist(), strict=True))
        first = codes[: fractions.found.argmax()].max(initial=-1) + 1 if fractions.shapes else 0
        for cell, count in [*cells[:first], *fractions.shapes.items(), *cells[first:]]:  # ties go by order
            if folded(cell) not in MISSING and spelling(cell) not in missing:
                found._add(cell, count)
        return found

    def _add(self, cell: object, count: int) -> None:
        if (written := as_numeral(cell)) is None:
            self.words += count
            return
        self.units[written.unit] += count
        self.amounts[written.unit] += 1
        text, value = str(cell), abs(next(iter(written.values.values())))
        if isinstance(cell, TYPED):
            self.has_fractions |= value % 1 > 0
        elif mark := written.proves:
            self.proofs[mark] += count
            self.grouped[mark] += count * bool(set(text) & set(".,") - {mark})
        elif written.is_ambiguous:
            self.ambiguous["." if "." in text else ","] += count
        else:
            self.small_wholes += 0 < value < 1000

    @property
    def unit(self) -> str | None:
        """The unit of a column of numbers, "" if they have none, or None for a column of words."""
        unit, count = max(self.units.items(), key=lambda pair: pair[1], default=("", 0))
        if unit and not _SYMBOLS & set(unit) and self.amounts[unit] < _FEWEST_AMOUNTS:
            return None
        return None if self.words > (count if unit else self.units.total()) else unit

    @property
    def mark(self) -> str | None:
        """The decimal mark that the column proves by itself. One cell never does, and nor do a stray few."""
        other, mark = sorted(".,", key=self.proofs.__getitem__)
        count = self.proofs[mark]
        is_stray = 10 * count < self.ambiguous.total() and self.grouped[mark] < 2
        return mark if count > max(self.proofs[other], 1) and not is_stray else None

    def decimal(self, usual: str | None, separator: str | None) -> str | None:
        """Settle the decimal mark. `usual` is the one that all the table's clear columns have."""
        if self.mark:
            return self.mark
        # Whole numbers beside 2.997, with hardly any like 2.5, suggest that its point parts the thousands.
        doubted = "." if usual != "," else ","
        if self.ambiguous[doubted] and self.small_wholes > 2 * self.proofs[doubted] + 2 * bool(usual):
            return None
        if usual or self.has_fractions:
            return usual or "."
        if separator == ";":
            return "," if set(self.proofs) == {","} and not self.ambiguous else None
        return "." if self.proofs or self.ambiguous["."] or (separator == "," and self.ambiguous) else None


def infer_table(frame: pd.DataFrame, data: DataSettings, features: FeatureSettings) -> Table:
    """Read a data frame, or refuse with every column that is in doubt."""
    kinds, columns = _declared(frame, data, features), list(columns_of(frame))
    formats = list(infer_formats(frame, data, kinds, columns))
    faults: list[str] = []
    for at, format_ in enumerate(formats):
        if format_.kind in ("word", "category"):
            formats[at], doubts = _infer_case(frame.iloc[:, at], format_, data)
            formats[at] = replace(formats[at], lost_word=_lost_word(frame.iloc[:, at], format_))
            faults += doubts
    table, misfits = Table.read(frame, formats, columns)
    refuse([*misfits, *faults, *_mixtures(frame, table)])
    return table


def loosely_read(frame: pd.DataFrame, data: DataSettings) -> Table:
    """Read a frame with no column declared, and refuse no cell."""
    columns = list(columns_of(frame))
    return Table.read(frame, list(infer_formats(frame, data, {}, columns)), columns)[0]


def infer_formats(
    frame: pd.DataFrame, data: DataSettings, kinds: dict[int, Kind], columns: Iterable[Written] = ()
) -> Iterator[ColumnFormat]:
    """Yield each column's format, but for its letter case. `kinds` holds those that are known already."""
    missing, literal = (tuple(map(spelling, cells or ())) for cells in (data.missing, data.literal))
    written = columns or columns_of(frame)
    evidence = list(by_column(lambda one: _Evidence.of(one[0], missing, one[1]), written, frame))
    marks = {found.mark for found in evidence if found.unit is not None} - {None}
    usual = marks.pop() if len(marks) == 1 else None
    for at, (name, found) in enumerate(zip(distinct_names(frame.columns), evidence, strict=True)):
        kind = kinds.get(at, "word" if found.unit is None else "number")
        decimal = data.decimal or found.decimal(usual, frame.attrs.get(SEPARATOR))
        unit = found.unit if kind == "number" else ""
        yield ColumnFormat(name, kind, decimal, unit or "", False, missing, literal)


def _declared(frame: pd.DataFrame, data: DataSettings, features: FeatureSettings) -> dict[int, Kind]:
    kinds: dict[int, Kind] = {at: "category" for at, dtype in enumerate(frame.dtypes) if dtype == "category"}
    names: dict[Kind, tuple[str, ...] | None] = {
        "category": features.categorical,
        "ignored": features.ignore,
        "group": None if data.group is None else (data.group,),
    }
    columns = frame.columns.tolist()
    return kinds | {find_column(name, columns): kind for kind in names for name in names[kind] or ()}


def _infer_case(
    column: pd.Series, format_: ColumnFormat, data: DataSettings
) -> tuple[ColumnFormat, list[str]]:
    """Decide whether words that differ only in letter case are one word, or say that it is in doubt."""
    cased, alike = replace(format_, cased=True), defaultdict(set)
    for word in map(cased.value, distinct_cells(column)[1]):
        if isinstance(word, str):
            alike[folded(word)].add(word)
    clash = next((sorted(words) for words in alike.values() if len(words) > 1), None)
    if not clash or data.letter_case == "ignored":
        return format_, []
    if data.letter_case == "matters" or format_.kind == "category":
        return cased, []
    if 2 * len(alike) > len(column) > 20:  # free text, which gives no categories
        return format_, []
    words = cased.read(column).words
    rarer, usual = sorted(clash, key=lambda word: np.sum(words == word))[:2]
    reason = f'and {usual!r} may be one word or two; set data.letter_case to "matters" or "ignored"'
    return format_, [fault(column, np.asarray(words == rarer), reason)]


def _lost_word(column: pd.Series, format_: ColumnFormat) -> str:
    """Find a word that would come back from `pandas.read_csv` as NaN, in a column that has no NaN."""
    if column.isna().any():
        return ""
    words = (spelling(cell) for cell in distinct_cells(column)[1])
    return min((w for w in words if w in _LOST and isinstance(format_.value(w), str)), default="")


def _mixtures(frame: pd.DataFrame, table: Table) -> Iterator[str]:
    advice = "correct it, or name the column in features.categorical or features.ignore"
    for at, format_ in enumerate(table.formats):
        if format_.kind == "word" and (is_number := ~np.isnan(table.numbers[:, at])).any():
            advice = FOR_TEXT if table.is_all_text else advice
            yield fault(frame.iloc[:, at], is_number, f"is a number in a column of words; {advice}")

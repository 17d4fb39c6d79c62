"""From the rows of a text file or a spreadsheet to a frame: its header, if it has one, and its body."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.cells import folded, spelling
from stable_priors.data.columns import as_numeral, distinct_cells, place, refuse
from stable_priors.data.headers import is_header, is_mostly_unlike
from stable_priors.data.inference import loosely_read
from stable_priors.settings.tables import DataSettings

Rows = dict[int, list[Any]]  # by the line that each starts on; an empty cell is ""

HEAD = 50  # the lines that the header is among
_COMPARED = 200  # rows that the first is held against
_SUMMARY = re.compile(r"(grand |sub-? ?)?(totals?|sum|summe|gesamt|totaal|totale|average|avg|mean|median):?")
_LAST = 3  # the rows in which a summary is looked for


def is_position(label: str | None) -> bool:
    return bool(label and re.fullmatch(r"-?[0-9]+", label))


def frame_of(rows: pd.DataFrame, data: DataSettings) -> pd.DataFrame:
    """Return the table below any title. With no header, the columns are numbered.

    The rows are indexed by line. An empty cell is "", and one past the end of its row is NA.
    """
    lengths, top = lengths_of(rows), rows.iloc[: HEAD + _COMPARED].to_numpy(object).tolist()
    head = {line: row[:length] for line, row, length in zip(rows.index, top, lengths, strict=False)}
    start, has_header = _start(head, data)
    above = sum(line < start + has_header for line in head)
    body = rows.iloc[above:]
    if not len(body):
        raise ValueError(f"it needs a header within its first {HEAD} lines, and rows below that")
    if has_header:
        names = [spelling(cell) for cell in head[start]]
    else:
        last = next(at for at in reversed(range(body.shape[1])) if (body[at].dropna() != "").any())
        names = [str(at) for at in range(last + 1)]
    if has_header and all(_width(row) == len(names) + 1 for row in list(head.values())[above:][:HEAD]):
        raise ValueError(
            f"the header on line {start} is one name short, as when R's write.table adds row names; write it "
            "with row.names = FALSE or col.names = NA, or add the missing name"
        )
    if not names[0] and not _only_names_rows(body[0].to_numpy(object).tolist()):
        names[0] = "unnamed"
    named = [at for at, name in enumerate(names) if name]
    _require_named_cells(body, lengths[above:], names[: named[-1] + 1])
    return body.iloc[:, named].set_axis([names[at] for at in named], axis=1)


def lengths_of(rows: pd.DataFrame) -> NDArray[np.intp]:
    """Count each row's cells, the empty ones included."""
    return rows.notna().to_numpy().sum(axis=1)


def _require_named_cells(body: pd.DataFrame, lengths: NDArray[np.intp], names: list[str]) -> None:
    """Refuse the first row that is too short, or that has something in a column with no name."""
    faults = [
        (line, 0, f"ends before column {names[-1]!r}, so it may be truncated")
        for line in body.index[lengths < len(names)][:1]
    ]
    for at in (at for at in range(1, body.shape[1]) if at >= len(names) or not names[at]):
        codes, cells = distinct_cells(body[at])
        if (code := next((code for code, cell in enumerate(cells) if spelling(cell)), None)) is not None:
            reason = f"has {str(cells[code])[:80]!r} in column {at + 1}, which has no name"
            faults.append((body.index[np.argmax(codes == code)], at, reason))
    if faults:
        line, _, reason = min(faults)
        raise ValueError(f"line {line} {reason}")


def _start(rows: Rows, data: DataSettings) -> tuple[int, bool]:
    """Return the line on which the table starts, and whether that is a header."""
    head = {line: [folded(cell) for cell in row] for line, row in rows.items() if line <= HEAD}
    filled = {line: sum(map(bool, row)) for line, row in head.items()}
    full = [line for line in head if 2 * filled[line] > max(filled.values())]
    if not full:
        raise ValueError(f"it has no rows within its first {HEAD} lines")
    by_name = not is_position(data.label) and data.header is not False
    naming = [line for line in full if by_name and folded(data.label) in head[line]]
    start = (naming or full)[0]
    below = [row for line, row in rows.items() if start < line <= start + _COMPARED]
    first = [spelling(cell) for cell in rows[start][: _width(rows[start])]]
    if naming and data.header is None:
        at = head[start].index(folded(data.label))
        is_value = sum(folded(data.label) in map(folded, row[at : at + 1]) for row in below) > 1
        if is_value and not is_mostly_unlike(first, below):
            raise ValueError(
                f"line {start} holds {data.label!r} as a value, so the table seems to have no header; give "
                "the label's position, such as --label=-1, or set data.header = true"
            )
    has_header = data.header
    if (
        has_header is None
        and (has_header := by_name or is_header(first, below, int(str(data.label)))) is None
    ):
        raise ValueError(
            f"line {start} may be a header or a row of data, as only some of it is unlike the rows below; "
            "set data.header to true or false"
        )
    if not has_header:  # a row with a number or a label is data, however many of its cells are empty
        at = int(str(data.label)) % len(rows[start]) if is_position(data.label) else 0
        labels = {folded(cell) for row in below for cell in row[at : at + 1]} - {""}
        is_data = (
            n for n, row in head.items() if any(map(as_numeral, row)) or labels & set(row[at : at + 1])
        )
        start = min(start, next(is_data, start))
    return start, has_header


def _width(row: list[Any]) -> int:
    return next((at + 1 for at in reversed(range(len(row))) if row[at] != ""), 0)


def _only_names_rows(cells: list[Any]) -> bool:
    """Whether a first column with no name holds row numbers or row names, as pandas and R write them."""
    spelt = list(map(spelling, cells))
    texts = set(spelt)
    if re.fullmatch("[0-9]*", "".join(spelt)):
        steps = np.diff([int(text) for text in spelt if text])
        return len(texts) == len(cells) or 4 * int(np.sum(steps <= 0)) <= len(steps)  # it may restart
    return len(texts) == len(cells) and not all(map(as_numeral, texts))


def require_no_summary(frame: pd.DataFrame, data: DataSettings) -> None:
    """Refuse a last row that holds totals or averages, and a repeat of the header."""
    refuse(_summaries(frame, data))


def _summaries(frame: pd.DataFrame, data: DataSettings) -> Iterator[str]:
    rows = len(frame)
    for row in np.flatnonzero(frame.iloc[:, -1] == frame.columns[-1]).tolist():
        if list(map(folded, frame.iloc[row])) == list(map(folded, frame.columns)):
            yield f"line {frame.index[row]} repeats the header; remove it"
            return
    for row, cells in enumerate(frame.iloc[-_LAST:].to_numpy(object), max(rows - _LAST, 0)):
        for at, (name, cell) in enumerate(zip(frame.columns, map(spelling, cells), strict=True)):
            is_summary = _SUMMARY.fullmatch(folded(cell)) and cell not in (data.literal or ())
            if is_summary and (frame.iloc[:, at] == cells[at]).sum() == 1:
                where = place(frame.index, row, str(name))
                yield f"{where}: {cell!r} marks a row of totals; remove it, or set data.literal = [{cell!r}]"
                return
    if rows > 2 * _LAST and _last_row_sums(frame, data):
        yield f"line {frame.index[-1]} holds the sums of the rows above it; remove it"


def _last_row_sums(frame: pd.DataFrame, data: DataSettings) -> bool:
    """Whether most of the last row's numbers, and at least two, are their columns' sums."""
    tail = loosely_read(frame.iloc[-HEAD:], data)
    last, largest = tail.numbers[-1], np.nanmax(np.abs(tail.numbers[:-1]), axis=0, initial=0)
    is_number = np.isfinite(last) & [one.kind == "number" for one in tail.formats]
    standing_out, needed = np.flatnonzero(is_number & (np.abs(last) > largest)), max(2, is_number.sum() / 2)
    if len(standing_out) < needed:
        return False
    totals = [np.nansum(tail.formats[at].read(frame.iloc[:-1, at]).numbers) for at in standing_out]
    return bool(np.isclose(last[standing_out], totals, rtol=1e-3).sum() >= needed)

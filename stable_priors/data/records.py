"""Split text into cells with Arrow's parser, as `csv.reader` does with `skipinitialspace`.

Arrow needs help with three things: spaces before a cell, rows of another width, and the numbers of lines.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, pairwise, product
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from stable_priors._util.threads import begun
from stable_priors.data.limits import require_table_size
from stable_priors.data.plain import letters_of

Spans = dict[int, list[str]]  # the lines of each row that has a line end in a quotation, by the first

_LONGEST_CELL = 2**17  # characters
_SAMPLE = 2**12  # bytes that show the usual width
_STAND_IN = "\x1f"  # for a separator of several bytes, which Arrow does not take


def read_records(pieces: Iterable[bytes], separator: str, quotes: bool) -> tuple[pd.DataFrame, Spans]:
    """Read UTF-8 that comes in pieces of whole lines, which end in line feeds.

    The frame has the rows with anything in them, by the line that each starts on, and NA past a row's end.
    """
    parser, tables, index, spans = _Parser(separator, quotes), [], [], {}
    first, unclosed = 1, b""
    # An empty line is put after all but the last piece. The row that it ends is left for the next.
    texts = (
        ((piece or b"") + b"\n" * (then is not None), then is None)
        for piece, then in pairwise(chain(pieces, [None]))
    )
    for (text, is_last), alone in begun(lambda pair: parser.table(pair[0]), texts):
        table = parser.table(text := unclosed + text) if unclosed else alone.result()
        breaks = _line_ends(table)
        starts = np.append(0, np.cumsum(1 + breaks))  # the lines above each row
        _require_short_cells(table, first + starts[:-1])
        table, written = table if is_last else table[:-1], text.splitlines(True) if breaks.any() else []
        for row in np.flatnonzero(breaks[: len(table)]):
            spans[int(first + starts[row])] = list(map(bytes.decode, written[starts[row] : starts[row + 1]]))
        kept = _filled_rows(table)
        tables.append(table if len(kept) == len(table) else table.take(kept))
        index.append(first + starts[kept])
        first, unclosed = first + starts[len(table)], b"".join(written[starts[len(table)] : -1])
    rows = _stacked(tables).to_pandas(types_mapper=pd.ArrowDtype)
    rows.index, rows.columns = pd.Index(np.concatenate(index), name="line"), pd.RangeIndex(rows.shape[1])
    return rows, spans


@dataclass(frozen=True)
class _Parser:
    separator: str
    quotes: bool

    def table(self, text: bytes) -> pa.Table:
        """Return every row in order, the empty ones too. Those of each width are parsed together."""
        if not self.separator.isascii():
            table = _Parser(_STAND_IN, self.quotes).table(
                text.replace(self.separator.encode(), _STAND_IN.encode())
            )
            columns = [pc.replace_substring(cells, _STAND_IN, self.separator) for cells in table.columns]
            return pa.table(columns, table.column_names)
        text = self._unpadded(b"\n" + text)
        _, sampled = self._parse(text[: text.find(b"\n", _SAMPLE) + 1 or None], 1)
        usual, others = self._parse(text, mode([row.actual_columns for row in sampled] or [1]))
        if not others:
            return usual
        count, tables, by_width = len(usual) + len(others), [usual], defaultdict(list)
        for row in others:
            by_width[row.actual_columns].append(row)
        for width, rows in by_width.items():
            end = "" if rows[-1].number > count and not text.endswith(b"\n") else "\n"
            tables.append(self._parse(("".join(f"\n{row.text}" for row in rows) + end).encode(), width)[0])
        places = [row.number - 2 for rows in by_width.values() for row in rows]
        return _stacked(tables).take(np.argsort(np.append(np.delete(np.arange(count), places), places)))

    def _unpadded(self, text: bytes) -> bytes:
        """Drop the spaces that open a cell, and leave those inside quotations."""
        if b" " not in text:
            return text
        if not (self.quotes and b'"' in text):
            for end, spaces in product((self.separator.encode(), b"\n"), (b" " * 64, b" " * 8, b" ")):
                while end + spaces in text:
                    text = text.replace(end + spaces, end)
            return text
        whole, ends = pa.scalar(text, pa.large_binary()), re.escape(self.separator) + r"\n"
        quoted = '(?:[^"]|"")*'
        cell = f'(?:"{quoted}")?(?:[^"{ends}][^{ends}]*)?'
        if not pc.match_substring_regex(whole, f"^(?:{cell}[{ends}])* ").as_py():  # quicker than replacing
            return text
        padded = f'([{ends}])(?: *("(?:[^"{ends}]|"")*[{ends}]{quoted})| +)'
        return pc.replace_substring_regex(whole, padded, r"\1\2").as_py()

    def _parse(self, text: bytes, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
        """Return the rows that have this width or are empty, and the others, which count from 2.

        The text starts with an extra line feed, or Arrow would drop a byte-order mark from its first cell.
        """
        require_table_size(1, width, bytes_each=4)
        names, others = list(map(str, range(width))), []

        def set_aside(row: csv.InvalidRow) -> str:
            others.append(row)
            return "skip"

        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self.quotes and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        return table[1:], others


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """Put tables one below another. The narrower ones are filled with nulls."""
    require_table_size(sum(map(len, tables)), max(table.num_columns for table in tables), bytes_each=4)
    return pa.concat_tables(tables, promote_options="default")


def _cells(table: pa.Table) -> pa.ChunkedArray:
    """All the cells, column after column."""
    return pa.chunked_array([chunk for column in table.columns for chunk in column.chunks], pa.string())


def _by_row(counts: pa.ChunkedArray, table: pa.Table) -> NDArray[np.int32]:
    return counts.fill_null(0).to_numpy().reshape(table.num_columns, len(table)).T


def _line_ends(table: pa.Table) -> NDArray[np.int64]:
    """Count those inside each row's cells."""
    cells = _cells(table)
    if not any(b"\n" in letters_of(chunk) for chunk in cells.chunks):
        return np.zeros(len(table), np.int64)
    return _by_row(pc.count_substring(cells, "\n"), table).sum(axis=1)


def _require_short_cells(table: pa.Table, lines: NDArray[np.int64]) -> None:
    """A quotation mark that is only text can make one cell of the rest of the file."""
    cells = _cells(table)
    if (pc.max(pc.binary_length(cells)).as_py() or 0) <= _LONGEST_CELL:  # bytes are quicker to count
        return
    for line in lines[_by_row(pc.utf8_length(cells), table).max(axis=1) > _LONGEST_CELL]:
        raise ValueError(
            f"line {line}: field larger than field limit ({_LONGEST_CELL}); if quotation marks are text, "
            "set data.quotes = false"
        )


def _filled_rows(table: pa.Table) -> NDArray[np.intp]:
    """Find the rows that have more than spaces in them."""
    blank = np.arange(len(table))
    for column in table.itercolumns():
        if not len(blank):
            break
        lengths = pc.binary_length(pc.utf8_trim_whitespace(column.take(blank)))
        blank = blank[lengths.fill_null(0).to_numpy() == 0]
    return np.delete(np.arange(len(table)), blank)

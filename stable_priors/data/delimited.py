"""The rows of a CSV, TSV or other text file, gzipped or not."""

import gzip
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from stable_priors.data.arrays import unzipped
from stable_priors.data.columns import as_numeral
from stable_priors.data.inference import SEPARATOR
from stable_priors.data.limits import MOST_TEXT_BYTES, require_file, require_table_size
from stable_priors.data.records import Spans, read_records
from stable_priors.data.sheets import HEAD, lengths_of
from stable_priors.settings.tables import DataSettings

ENCODING = "encoding"  # the key in a frame's `attrs` for that of its file

_DELIMITERS = [",", ";", "\t", "|"]
_DECIMAL_COMMA = re.compile(r"[+-]?[\d.]+,\d+([eE][+-]?\d+)?")
_DIALECT_SAMPLE = 2**16  # characters

_UNNAMED_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "windows-1252")
_BYTES_PER_CELL = 40  # for its text and its number
_BLOCK = 2**16  # bytes
_PIECE = 2**22  # bytes that are parsed at a time
_FEWEST_LINES = 1000  # in a piece, since each of its columns has a cost
_COMPARED = 10_000  # rows that the lines of a quotation are held against

Stream = IO[bytes] | gzip.GzipFile


def read_rows(path: Path, data: DataSettings, may_be_one_column: bool) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the rows that have anything in them, and the separator and encoding that were found."""
    require_file(path, MOST_TEXT_BYTES)
    with path.open("rb") as file:
        text, encoding = _as_utf_8(unzipped(file), data.encoding)
        head = list(map(bytes.decode, islice(chain.from_iterable(map(io.BytesIO, text.pieces())), HEAD)))
        declared = re.fullmatch(r'"?sep=(.)"?\n', "".join(head[:1]))  # as Excel is told
        separator = declared[1] if declared else _separator(head, may_be_one_column)
        lines, cells, is_ended = _size(text.pieces(), separator)
        require_table_size(lines, cells // lines, _BYTES_PER_CELL)
        pieces = text.pieces(max(_PIECE, _FEWEST_LINES * len(head[-1])))
        if declared:
            pieces = chain([next(pieces).removeprefix(declared[0][:-1].encode())], pieces)
        if separator == " ":
            pieces = (re.sub(b"\n +", b"\n", piece.replace(b"\t", b" ")).strip(b" ") for piece in pieces)
        rows, spans = read_records(pieces, separator, data.quotes is not False)
    if spans and len(rows):
        _require_unmerged(rows, spans, separator, data)
    if not is_ended and len(rows):
        _require_whole_last_cell(rows)
    return rows, {SEPARATOR: separator, ENCODING: encoding}


class _Text(NamedTuple):
    """UTF-8 that can be read several times without being held."""

    stream: Stream
    start: int = 0  # past any byte-order mark

    def pieces(self, size: int = _BLOCK) -> Iterator[bytes]:
        """Yield whole lines that end in line feeds, less any null characters."""
        self.stream.seek(self.start)
        while piece := self.stream.read(size) + self.stream.readline():
            if piece := piece.replace(b"\0", b""):
                yield piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece


def _as_utf_8(stream: Stream, encoding: str | None) -> tuple[_Text, str]:
    """Return a file's text, and its own encoding."""
    telling = [stream.read(_BLOCK)]  # after any byte-order mark, ASCII says nothing of the encoding
    while block := stream.read(_BLOCK):
        if stream.tell() > MOST_TEXT_BYTES:
            raise ValueError(f"it unpacks to more bytes than the limit of {MOST_TEXT_BYTES:,}")
        if not (encoding or block.isascii()):
            telling.append(block)
    found, start = (encoding, 0) if encoding else _encoding(b"".join(telling))
    if not encoding and found == "utf-8":
        return _Text(stream, start), found
    stream.seek(start)
    text = stream.read().decode(found)
    return _Text(io.BytesIO((text.removeprefix("\N{BYTE ORDER MARK}") if encoding else text).encode())), found


def _encoding(content: bytes) -> tuple[str, int]:
    """Return the encoding, and the length of any byte-order mark."""
    if content and content.isascii():
        return "utf-8", 0
    from bs4 import UnicodeDammit  # slow to import

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])  # after any byte-order mark
    if decoded.original_encoding not in _UNNAMED_ENCODINGS or decoded.contains_replacement_characters:
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252; name its encoding in data.encoding"
        )
    return decoded.original_encoding, len(content) - len(decoded.markup)


def _size(pieces: Iterable[bytes], separator: str) -> tuple[int, int, bool]:
    """Count the lines, and at least the cells, and say whether the last line has its end."""
    ends, separators, is_ended = 0, 0, False
    for piece in pieces:
        codes, is_ended = np.frombuffer(piece, np.uint8), piece.endswith(b"\n")
        ends += int(np.count_nonzero(codes == ord("\n")))
        separators += int(np.count_nonzero(codes == separator.encode()[-1]))
    lines = ends + (not is_ended)
    return lines, lines + separators, is_ended


def _separator(lines: list[str], may_be_one_column: bool) -> str:
    head = [line for line in lines[:HEAD] if line.strip()]
    last = head[len(head) // 2 :]  # below any title
    candidates = [mark for mark in _DELIMITERS if 2 * sum(mark in line for line in last) > len(last)]
    if candidates == [","] and _has_decimal_commas(head):
        return " "
    if candidates:
        return _likeliest(candidates, head)
    if last and all(len(line.split()) > 1 for line in last):
        return " "
    if last and may_be_one_column:
        return "\t"
    raise ValueError("its columns are not separated by commas, semicolons, tabs, bars or spaces")


def _likeliest(separators: list[str], lines: list[str]) -> str:
    if len(separators) == 1:
        return separators[0]
    import clevercsv  # slow to import

    dialect = clevercsv.Detector().detect("".join(lines)[:_DIALECT_SAMPLE], separators)
    return (dialect and dialect.delimiter) or separators[0]


def _has_decimal_commas(lines: list[str]) -> bool:
    """Whether spaces part the lines evenly, and every comma stands inside a number."""
    rows = [line.split() for line in lines]
    with_commas = [[cell for cell in row if "," in cell] for row in rows]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return False
    are_numbers = all(_DECIMAL_COMMA.fullmatch(cell) for row in with_commas for cell in row)
    return are_numbers and (not with_commas[0] or max(map(len, with_commas)) > 1)


def _require_unmerged(rows: pd.DataFrame, spans: Spans, separator: str, data: DataSettings) -> None:
    """Refuse a quotation that never closes, or that runs over lines which are rows in their own right."""
    advice = "if quotation marks are only text, set data.quotes = false"
    single = rows.iloc[np.flatnonzero(~rows.index.isin(list(spans)))[-_COMPARED:]]
    ends = {0: set(map(str.strip, single[0])), -1: set(map(str.strip, _last_cells(single)))}
    length, (last,) = lengths_of(single.tail(1)).sum(), _last_cells(rows.tail(1))

    def is_row(line: str) -> bool:
        cells = [cell.strip() for cell in line.split(separator)]
        return len(cells) >= length and any(cells[e] in ends[e] or as_numeral(cells[e]) for e in ends)

    for start, lines in spans.items():
        if start == rows.index[-1] and "\n" in last and "".join(lines).count('"') % 2:
            raise ValueError(
                f"line {start} opens a quotation that never closes, so it may be truncated; {advice}"
            )
        if data.quotes is None and len(single) and is_row(lines[0]) and any(map(is_row, lines[1:])):
            raise ValueError(
                f"line {start} opens a quotation that would merge it with the rows down to line "
                f"{start + len(lines) - 1}; {advice}, and if they are one row, true"
            )


def _require_whole_last_cell(rows: pd.DataFrame) -> None:
    """A file that was cut inside its last word would otherwise gain a class or a category."""
    *others, last = map(str.strip, _last_cells(rows))
    is_few = 2 * len(set(others[1:])) <= len(others) + 1
    if last and is_few and last not in others and any(other.startswith(last) for other in others[1:]):
        raise ValueError(
            f"line {rows.index[-1]} ends in {last!r} and has no line end, so the file may be truncated"
        )


def _last_cells(rows: pd.DataFrame) -> list[str]:
    lengths, cells = lengths_of(rows), np.empty(len(rows), object)
    for length in np.unique(lengths):
        cells[lengths == length] = rows.iloc[lengths == length, length - 1]
    return cells.tolist()

"""The rows of a CSV, TSV or other text file, gzipped or not."""

import csv
import io
import re
from pathlib import Path

import clevercsv
from bs4 import UnicodeDammit

from stable_priors.data.arrays import unzipped
from stable_priors.data.columns import as_numeral
from stable_priors.data.inference import SEPARATOR
from stable_priors.data.limits import MOST_TEXT_BYTES, require_file, require_table_size
from stable_priors.data.sheets import HEAD, Rows
from stable_priors.settings.tables import DataSettings

ENCODING = "encoding"  # the key in a frame's `attrs` for that of its file

_DELIMITERS = [",", ";", "\t", "|"]
_DECIMAL_COMMA = re.compile(r"[+-]?[\d.]+,\d+([eE][+-]?\d+)?")
_DIALECT_SAMPLE = 2**16  # characters

_UNNAMED_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "windows-1252")
_BYTES_PER_CELL = 40  # as Python holds a cell while it is read


def read_rows(path: Path, data: DataSettings, may_be_one_column: bool) -> tuple[Rows, dict[str, str]]:
    """Return the rows that have anything in them, and the separator and encoding that were found."""
    text, encoding = _text(path, data.encoding)
    lines = io.StringIO(text.replace("\0", ""), newline=None).readlines()
    if declared := re.fullmatch(r'"?sep=(.)"?\n', "".join(lines[:1])):  # as Excel is told
        lines[0] = "\n"
    separator = declared[1] if declared else _separator(lines, may_be_one_column)
    widths = [line.count(separator) + 1 for line in lines]
    require_table_size(len(lines), sum(widths) // len(lines), _BYTES_PER_CELL)
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" ") for line in lines]
    quote = None if data.quotes is False else '"'
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote)
    rows, spans, start = {}, {}, 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows[start] = row
            if reader.line_num > start or "\n" in "".join(row[-1:]):
                spans[start] = lines[start - 1 : reader.line_num]
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {start}: {error}; if quotation marks are text, set data.quotes = false"
        ) from None
    _require_unmerged(rows, spans, separator, data)
    if not lines[-1].endswith("\n"):
        _require_whole_last_cell(rows)
    return rows, {SEPARATOR: separator, ENCODING: encoding}


def _text(path: Path, encoding: str | None) -> tuple[str, str]:
    require_file(path, MOST_TEXT_BYTES)
    with path.open("rb") as file:
        if len(content := unzipped(file).read(MOST_TEXT_BYTES + 1)) > MOST_TEXT_BYTES:
            raise ValueError(f"it unpacks to more bytes than the limit of {MOST_TEXT_BYTES:,}")
    if encoding:
        return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}"), encoding
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])  # after any byte-order mark
    if decoded.original_encoding not in _UNNAMED_ENCODINGS or decoded.contains_replacement_characters:
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252; name its encoding in data.encoding"
        )
    return str(decoded.unicode_markup), decoded.original_encoding


def _separator(lines: list[str], may_be_one_column: bool) -> str:
    head = [line for line in lines[:HEAD] if line.strip()]
    last = head[len(head) // 2 :]  # below any title
    candidates = [mark for mark in _DELIMITERS if 2 * sum(mark in line for line in last) > len(last)]
    if candidates == [","] and _has_decimal_commas(head):
        return " "
    dialect = candidates[1:] and clevercsv.Detector().detect("".join(head)[:_DIALECT_SAMPLE], candidates)
    if separator := (dialect and dialect.delimiter) or "".join(candidates[:1]):
        return separator
    if last and all(len(line.split()) > 1 for line in last):
        return " "
    if last and may_be_one_column:
        return "\t"
    raise ValueError("its columns are not separated by commas, semicolons, tabs, bars or spaces")


def _has_decimal_commas(lines: list[str]) -> bool:
    """Whether spaces part the lines evenly, and every comma stands inside a number."""
    rows = [line.split() for line in lines]
    with_commas = [[cell for cell in row if "," in cell] for row in rows]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return False
    are_numbers = all(_DECIMAL_COMMA.fullmatch(cell) for row in with_commas for cell in row)
    return are_numbers and (not with_commas[0] or max(map(len, with_commas)) > 1)


def _require_unmerged(rows: Rows, spans: dict[int, list[str]], separator: str, data: DataSettings) -> None:
    """Refuse a quotation that never closes, or that runs over lines which are rows in their own right."""
    advice = "if quotation marks are only text, set data.quotes = false"
    single = [row for line, row in rows.items() if line not in spans][-10_000:]
    ends = {end: {row[end].strip() for row in single} for end in (0, -1)}

    def is_row(line: str) -> bool:
        cells = [cell.strip() for cell in line.split(separator)]
        return len(cells) >= len(single[-1]) and any(
            cells[e] in ends[e] or as_numeral(cells[e]) for e in ends
        )

    for start, lines in spans.items():
        if start == max(rows) and "\n" in rows[start][-1] and "".join(lines).count('"') % 2:
            raise ValueError(
                f"line {start} opens a quotation that never closes, so it may be truncated; {advice}"
            )
        if data.quotes is None and single and is_row(lines[0]) and any(map(is_row, lines[1:])):
            raise ValueError(
                f"line {start} opens a quotation that would merge it with the rows down to line "
                f"{start + len(lines) - 1}; {advice}, and if they are one row, true"
            )


def _require_whole_last_cell(rows: Rows) -> None:
    """A file that was cut inside its last word would otherwise gain a class or a category."""
    *others, last = (row[-1].strip() for row in rows.values())
    is_few = 2 * len(set(others[1:])) <= len(others) + 1
    if last and is_few and last not in others and any(other.startswith(last) for other in others[1:]):
        raise ValueError(
            f"line {max(rows)} ends in {last!r} and has no line end, so the file may be truncated"
        )

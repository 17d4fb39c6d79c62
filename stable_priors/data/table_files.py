"""Tables from text, workbook and Parquet files, as a data frame of features and an array of labels."""

import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from stable_priors._util.room import require_bytes
from stable_priors.data.cells import find_column, folded
from stable_priors.data.delimited import read_rows
from stable_priors.data.labels import read_labels
from stable_priors.data.limits import MOST_TEXT_BYTES, require_file, require_table_size
from stable_priors.data.sheets import Rows, frame_of, is_position, require_no_summary
from stable_priors.data.table import distinct_names
from stable_priors.settings.tables import DataSettings

Labelled = tuple[pd.DataFrame, NDArray[Any]]


def read_delimited(path: Path, data: DataSettings, may_be_one_column: bool = False) -> pd.DataFrame:
    """Read a text file. The frame holds its cells as they are written, and its index their lines."""
    rows, found = read_rows(path, data, may_be_one_column)
    return _sheet_frame(rows, data, found)


def read_workbook(path: Path, data: DataSettings) -> pd.DataFrame:
    """Read the values on one sheet of an .xlsx file. No formula is run."""
    import openpyxl  # slow to import, and needed nowhere else

    require_file(path)
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_TEXT_BYTES:
            raise ValueError(f"it unpacks to more bytes than the limit of {MOST_TEXT_BYTES:,}")
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        named = [sheet for sheet in book.worksheets if data.sheet is None or sheet.title == data.sheet]
        sheets = {sheet.title: rows for sheet in named if (rows := _sheet_rows(sheet))}
        if len(sheets) > 1:
            label = folded(data.label)
            sheets = {name: rows for name, rows in sheets.items() if _holds(rows, label)}
        if len(sheets) != 1:
            raise ValueError(f"name the sheet that holds the table in data.sheet; it has {book.sheetnames}")
        title, rows = sheets.popitem()
        with closing(openpyxl.load_workbook(path, read_only=True)) as written:
            _require_computed(book[title], written[title])
    cells = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="line"), dtype=object)
    return _sheet_frame(cells, data, {})


def read_parquet(path: Path, data: DataSettings) -> pd.DataFrame:
    """Read a Parquet file. An index that has a name is a column like any other."""
    frame = parquet_frame(path)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)


def parquet_frame(path: Path) -> pd.DataFrame:
    import pyarrow.parquet  # slow to import, and needed nowhere else

    require_file(path)
    with path.open("rb") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        facts = parquet.metadata
        require_table_size(facts.num_rows, facts.num_columns, bytes_each=8)
        require_bytes(
            "the table", sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        )
        if nested := [field.name for field in parquet.schema_arrow if pyarrow.types.is_nested(field.type)]:
            raise ValueError(f"column {nested[0]!r} holds lists or records, not one number or word a row")
        return parquet.read().to_pandas()


def split_label(frame: pd.DataFrame, data: DataSettings) -> Labelled:
    """Take the labels out of a frame, from the column with that name or else at that position."""
    if not data.label:
        raise ValueError(
            f"name its column of labels with --label; the last few are {list(frame.columns[-8:])}. "
            "If it has no header, give the position, such as --label=-1"
        )
    names = distinct_names(frame.columns)
    if is_position(data.label) and data.label not in names:
        if not -len(names) <= int(data.label) < len(names):
            raise ValueError(f"there is no column {data.label}: it has {len(names)}, counted from 0")
        at = int(data.label) % len(names)
    else:
        at = find_column(data.label, names)
    return frame.drop(columns=frame.columns[at]), read_labels(frame, at, data)


def _sheet_frame(rows: pd.DataFrame, data: DataSettings, found: dict[str, str]) -> pd.DataFrame:
    frame = frame_of(rows, data)
    frame.attrs.update(found)
    require_no_summary(frame, data)
    return frame


def _sheet_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # some programs state them wrongly, and the rest would be cut off
    rows = {
        line: ["" if cell is None else cell for cell in row]
        for line, row in enumerate(sheet.iter_rows(values_only=True), 1)
        if any(cell is not None and str(cell).strip() for cell in row)
    }
    width = max(map(len, rows.values()), default=0)
    require_table_size(len(rows), width, bytes_each=40)
    first = min((next(at for at, cell in enumerate(row) if cell != "") for row in rows.values()), default=0)
    return {line: (row + [""] * (width - len(row)))[first:] for line, row in rows.items()}


def _require_computed(values: Any, written: Any) -> None:
    """Refuse a formula that has no stored value. One whose value is empty text has the type of text."""
    written.reset_dimensions()
    for row, formulas in zip(values.iter_rows(), written.iter_rows(), strict=True):
        for cell, formula in zip(row, formulas, strict=True):
            if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise ValueError(
                    f"cell {formula.coordinate} holds a formula that was never computed; open the workbook "
                    "in a spreadsheet program and save it, or write values"
                )


def _holds(rows: Rows, label: str) -> bool:
    return any(label in map(folded, row) for row in list(rows.values())[:50])

"""Predictions as a CSV file, in which a user's text stays text."""

import csv
import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import pandas as pd
from numpy.typing import NDArray

from stable_priors._util.text import is_formula
from stable_priors.data.cells import find_column
from stable_priors.data.unlabelled import Unlabelled

_NEGATIVE = re.compile(r"-[0-9]+([.,][0-9]+)?")  # a spreadsheet runs nothing for it


def kept_columns(rows: Unlabelled, names: Sequence[str]) -> pd.DataFrame | None:
    """Return the columns of the file that are copied beside the predictions."""
    if not names:
        return None
    if rows.table is None:
        raise ValueError("--keep copies the columns of a table, and these data are not one")
    return rows.table.iloc[:, [find_column(name, list(rows.table.columns)) for name in names]]


def write_predictions(
    file: BinaryIO, predictions: NDArray[Any], places: pd.Index | None, kept: pd.DataFrame | None
) -> None:
    """Write a row for each input: where it stands in its source, the kept columns, and its predictions."""
    table = pd.DataFrame(predictions.reshape(len(predictions), -1))
    table = (
        table.add_prefix("prediction_") if predictions.ndim > 1 else table.set_axis(["prediction"], axis=1)
    )
    where = pd.RangeIndex(len(table), name="row") if places is None else places
    parts = [where.to_frame(), *([] if kept is None else [kept]), table]
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if table.columns.has_duplicates:
        raise ValueError(
            f"the output would have two columns named {table.columns[table.columns.duplicated()][0]!r}"
        )
    for name in (name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"):
        table[name] = table[name].map({cell: _inert(cell) for cell in table[name].dropna().unique()})
    text = table.rename(columns=_inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    # Excel reads UTF-8 only after a byte-order mark.
    file.write(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))


def _inert(cell: Any) -> Any:
    return (
        f"'{cell}" if isinstance(cell, str) and is_formula(cell) and not _NEGATIVE.fullmatch(cell) else cell
    )

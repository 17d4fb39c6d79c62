"""A comparison as the terminal shows it."""

import math
from typing import Any

import pandas as pd
from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from stable_priors._util.numbers import rounded_up
from stable_priors._util.text import printable

_STYLES = {"certified": "", "estimate": "italic yellow", "none": "dim"}


def comparison_report(table: pd.DataFrame) -> RenderableType:
    numbers = (Column(name, justify="right") for name in ("test risk", "KL", "seconds"))
    units = ["bound in the target's units"] if "bound_in_units" in table else []
    shown = Table(Column("prior", overflow="fold"), "bound", "grade", *numbers, *units, box=box.SIMPLE_HEAD)
    reasons = []
    for row in table.itertuples():
        label, applies = printable(row.prior), row.grade != "none"
        cells = (
            [label, rounded_up(float(row.bound)), graded(row.grade, row.useless)]
            if applies
            else [label, "", "does not apply"]
        )
        cells += [_number(row.test_risk, ".4f"), _number(row.kl, ",.1f"), _number(row.seconds, ".1f")]
        cells += [rounded_up(float(row.bound_in_units)) if applies else ""] if units else []
        shown.add_row(*map(Text, cells), style=_STYLES[row.grade])
        reasons += [] if applies else [Text(f"{label}: {printable(row.note)}")]
    closing = (
        f"{on_its_own(table)} Hold-out and compression bound one deterministic model, and the others the "
        "predictor that was asked for, which by default draws its weights. An estimate is not a "
        "certificate. All assume i.i.d. examples; the CSV lists each row's assumptions."
    )
    return Group(shown, *reasons, Text(closing, style="bold"))


def on_its_own(table: pd.DataFrame) -> str:
    return f"Each row holds at delta = {table.delta.iloc[0]:g} on its own, not jointly with the others."


def graded(grade: str, useless: Any) -> str:
    """A grade, and beside it why the bound is useless. `useless` is a table's cell, so it may be missing."""
    return grade if pd.isna(useless) else f"{grade}; useless: {useless}"


def bound_text(bound: float, useless: Any = None) -> str:
    return rounded_up(float(bound)) + (", vacuous" if bound >= 1 else "" if pd.isna(useless) else ", useless")


def _number(value: Any, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)

"""A finished run, and a verdict on one, as the terminal shows them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from stable_priors._util.numbers import rounded_up
from stable_priors._util.text import printable
from stable_priors.data.datasets import Dataset
from stable_priors.data.delimited import ENCODING
from stable_priors.distributions.table import FAMILIES
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.summary import guarantee, summary
from stable_priors.report.terminal import doublings
from stable_priors.runs.record import record_of
from stable_priors.runs.verdict import Verdict


def run_report(result: Result) -> RenderableType:
    parts: list[RenderableType] = [_summary(result)]
    if result.distances is not None:
        parts.append(_distances(result))
    if result.trajectory is not None and len(result.trajectory):
        parts.append(_steps(result.trajectory))
    if result.theorems:
        parts += _theorems(result)
    return Group(*parts, Text(guarantee(result), style="bold"))


def remarks_on_reading(data: Dataset, result: Result) -> Iterator[str]:
    """Say what was made of a file that its owner may not expect."""
    if getattr(data.x, "attrs", {}).get(ENCODING) == "windows-1252" and not result.config.data.encoding:
        yield "The file is not UTF-8, so it was read as Windows-1252. For another, set data.encoding."
    if (encoding := result.features.encoding) and encoding.left_out:
        yield f"Columns left out: {encoding.left_out}"
    labels, counts = np.unique(data.y, return_counts=True)
    if lone := [label for label in labels[counts == 1].tolist() if label in result.data.classes]:
        yield f"Classes with a single row: {lone[:20]}"


def verdict_report(verdict: Verdict) -> RenderableType:
    table = Table("claim", "result", "detail", box=None)
    for finding in verdict.findings:
        outcome = Text("stands", "green") if finding.stands else Text("FAILS", "red")
        table.add_row(finding.claim, outcome, Text(printable(finding.detail)))
    return Group(table, Text(verdict.summary, style="bold"))


def _summary(result: Result) -> Table:
    table = Table(show_header=False)
    for row in summary(result).items():
        table.add_row(*row)
    return table


def _distances(result: Result) -> Text:
    assert result.distances is not None
    worst = result.distances.max(axis=0)
    listed = ", ".join(f"{step}: {worst[step - 1]:.3g}" for step in doublings(len(worst)))
    return Text(f"Largest ||w_S - w_S'|| after step {listed}\n")


def _steps(trajectory: pd.DataFrame) -> Table:
    columns = {
        "step": trajectory.step.map(str),
        "distance, in sigma": (trajectory.distance / trajectory.sigma).map("{:.3g}".format),
        "leak": trajectory.leak.map("{:,.1f}".format),
        "leak so far": trajectory.leak.cumsum().map("{:,.1f}".format),
    }
    if trajectory.epsilon.notna().all():
        columns["epsilon so far"] = trajectory.epsilon.map("{:.4g}".format)
    table = Table(*columns)
    for step in doublings(len(trajectory)):
        table.add_row(*(column.iloc[step - 1] for column in columns.values()))
    return table


def _theorems(result: Result) -> list[RenderableType]:
    theorems = {n: one for n, one in record_of(result)["theorems"].items() if "rule" in one}
    table = Table("theorem", "prior", "epsilon", "KL", "bound", "grade", "largest term")
    for number, one in theorems.items():
        largest = max(one["terms"], key=one["terms"].get)
        table.add_row(
            number,
            FAMILIES[one["prior"]].title,
            f"{one['epsilon']:.3g}",
            f"{one['kl']:,.0f}",
            rounded_up(one["bound"]),
            one["grade"] + ", useless" * bool(one["useless"]),
            largest.replace("_", " "),
        )
    note = (
        f"Each theorem has its own ledger and holds at delta = {result.certificate.delta:g} on its own, "
        "not jointly with the others. Epsilon is in D_inf, approximate for Theorem 6."
    )
    if "4" in theorems:
        note += f" With the sharpened beta, Theorem 4 gives {rounded_up(theorems['4']['sharpened_bound'])}."
    return [table, Text(note + "\n")]

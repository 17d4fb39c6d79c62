"""LaTeX tables, which need only the booktabs and graphicx packages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from stable_priors._util.numbers import rounded_up
from stable_priors._util.text import latex_text
from stable_priors.report.figures.coverage import outcome
from stable_priors.report.figures.names import EPSILONS, term_name, theorem_name
from stable_priors.report.figures.points import SENSITIVITIES, Sweep
from stable_priors.report.figures.scales import NEGLIGIBLE

Columns = dict[str, list[str]]  # from each heading to its cells, both in LaTeX
Words = list[tuple[str, list[str]]]  # the same, where a user's headings may be alike

_ESTIMATES = "Estimates are in italics and parentheses."
_SHRINK_TO_FIT = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_ROUNDING = "Bounds are rounded up."


def sweep_tables(sweep: Sweep) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each table that the sweep has figures for."""
    points = sweep.points
    yield "bounds", _bounds(sweep)
    if sensitivities := [name for name in SENSITIVITIES if (points[name] > 0).any()]:
        yield "sensitivity", _sensitivity(sweep, sensitivities)
    for theorem in sweep.theorems:
        yield theorem, _theorem(sweep, theorem)


def coverage_table(findings: pd.DataFrame) -> str:
    words = [
        (name, [latex_text(t) for t in findings[name]])
        for name in ("statement", "problem", "role", "verdict")
    ]
    numbers = {
        "violations": [f"{row.violations}/{row.repeats}" for row in findings.itertuples()],
        r"95\% interval": [f"{row.low:.3f}--{row.high:.3f}" for row in findings.itertuples()],
        r"$\delta$": [f"{delta:g}" for delta in findings.delta],
    }
    note = "An order is an O(.) form with unit constants, not a certificate. A control is false on purpose."
    return _table(words, numbers, [note, outcome(findings)])


def _bounds(sweep: Sweep) -> str:
    points = sweep.distinct()
    grades = points.grade.where(points.status == "done", points.status)
    starred = points.index.isin(sweep.best(points).row)
    cells = [
        grade + ", useless" * useless + r" $\star$" * star
        for grade, useless, star in zip(grades, points.useless.notna(), starred.tolist(), strict=True)
    ]
    words = [*_settings(sweep, points), ("grade", cells)]
    numbers = {
        "$m$": _cells(points.m, "{:,.0f}".format),
        **_bound_columns(points, "bound", "grade"),
        "emp.\\ risk": _cells(points.empirical_risk, "{:.4f}".format),
        "KL": _cells(points.kl, "{:,.1f}".format),
        "test risk": _cells(points.test_risk, lambda risk: rf"\textsf{{{risk:.4f}}}"),
    }
    notes = [_ROUNDING, sweep.confidence_note(), _ESTIMATES if (points.grade == "estimate").any() else ""]
    notes += [
        sweep.useless_note(points),
        "The test risk is observed, and is no bound.",
        "A star marks each best run's point.",
    ]
    return _sweep_table(sweep, words, numbers, [*notes, sweep.best_note(points, len(sweep.runs))])


def _sensitivity(sweep: Sweep, names: list[str]) -> str:
    points = sweep.distinct().dropna(subset=names, how="all")
    numbers = {}
    for name in names:
        grade = "certified" if name == "proved_sensitivity" else "estimate"
        heading = name.removesuffix("_sensitivity")
        numbers[heading] = [_graded(_upper(value), grade) for value in points[name]]
        if points.runs.max() > 1:
            numbers[f"{heading}, range"] = [_graded(text, grade) for text in _ranges(points, name)]
    note = "Distances in the weights' units, rounded up. Those in italics are measured, and certify nothing."
    return _sweep_table(sweep, _settings(sweep, points), numbers, [note])


def _theorem(sweep: Sweep, theorem: str) -> str:
    points, grade = sweep.distinct().dropna(subset=f"{theorem}_bound"), f"{theorem}_grade"

    def graded(column: str) -> list[str]:
        return [_graded(_upper(value, 3), g) for value, g in zip(points[column], points[grade], strict=True)]

    numbers = {
        r"$\varepsilon$": graded(f"{theorem}_epsilon"),
        **{latex_text(term_name(term)): graded(term) for term in sweep.terms(theorem)},
        **_bound_columns(points, f"{theorem}_bound", grade),
        "true gap": _cells(points.gap, lambda gap: rf"\textsf{{{gap:.4f}}}".replace("-", "$-$")),
    }
    notes = [
        "The terms, from the risk onwards, add up to each run's bound.",
        "The true gap is the test risk less the empirical risk, and is no bound.",
        _ROUNDING,
        sweep.confidence_note(),
        _ESTIMATES if (points[grade] == "estimate").any() else "",
    ]
    lead = f"{theorem_name(theorem)}, with {EPSILONS[theorem]}. "
    return _sweep_table(sweep, _settings(sweep, points), numbers, notes, lead)


def _settings(sweep: Sweep, points: pd.DataFrame) -> Words:
    """A column for each setting, which says "any" where a kind does not read it."""
    wording, rows = sweep.wording, points.to_dict("records")

    def cell(row: Any, axis: str) -> str:
        return latex_text(wording.value(row[axis])) if sweep.read(row, [axis]) else r"\textit{any}"

    words = [(latex_text(wording.axis(axis)), [cell(row, axis) for row in rows]) for axis in sweep.settings]
    if (points.runs_done < points.runs).any():
        words.append(("runs", [f"{row['runs_done']}/{row['runs']}" for row in rows]))
    return words


def _bound_columns(points: pd.DataFrame, bound: str, grade: str) -> Columns:
    columns = {"bound": [_upper(value) for value in points[bound]]}
    if points.runs.max() > 1:
        columns["range"] = _ranges(points, bound)
    return {name: list(map(_graded, cells, points[grade])) for name, cells in columns.items()}


def _ranges(points: pd.DataFrame, column: str) -> list[str]:
    ends = zip(points[f"{column}_low"], points[f"{column}_high"], strict=True)
    return ["" if pd.isna(low) else f"{_upper(low)}--{_upper(high)}" for low, high in ends]


def _upper(value: float, digits: int = 4) -> str:
    if pd.isna(value):
        return ""
    if 0 < value < NEGLIGIBLE:
        return rf"$<$\,{NEGLIGIBLE:g}"
    return rounded_up(float(value), digits)


def _graded(text: str, grade: str) -> str:
    return text if grade == "certified" or not text else rf"\textit{{({text})}}"


def _cells(values: pd.Series, show: Callable[[Any], str]) -> list[str]:
    return ["" if pd.isna(value) else show(value) for value in values]


def _sweep_table(sweep: Sweep, words: Words, numbers: Columns, notes: Sequence[str], lead: str = "") -> str:
    seeds = sweep.seeds_note("Each figure is", "a range runs")
    return _table(
        words,
        numbers,
        [sweep.title and f"{sweep.title}.", seeds, *notes, *sweep.absent_notes(len(sweep.runs))],
        lead,
    )


def _table(words: Words, numbers: Columns, notes: Sequence[str], lead: str = "") -> str:
    """Set words flush left and numbers flush right. Below go `lead`, in LaTeX, and the plain `notes`."""
    columns = [[heading, *cells] for heading, cells in [*words, *numbers.items()]]
    heading, *rows = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    note = r"$\delta$".join(map(latex_text, " ".join(filter(None, notes)).split("δ")))
    lines = [
        _SHRINK_TO_FIT + r"{\small\setlength{\tabcolsep}{4pt}%",
        rf"\begin{{tabular}}{{{'l' * len(words)}{'r' * len(numbers)}}}",
        *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        rf"\par\smallskip\noindent\parbox{{\linewidth}}{{\footnotesize\raggedright {lead}{note}}}",
    ]
    return "\n".join(lines) + "\n"

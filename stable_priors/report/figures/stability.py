"""How far the prior moves, and what Theorems 4 to 6 charge for it."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from stable_priors.report.figures.marks import (
    draw_curve,
    draw_graded,
    drawn_grade,
    extent,
    grade_handles,
    handle,
)
from stable_priors.report.figures.names import EPSILONS, setting_name, term_name, theorem_name
from stable_priors.report.figures.page import frame_sweep, new_figure, pages
from stable_priors.report.figures.points import SENSITIVITIES, SIGMA, STEPS, Sweep
from stable_priors.report.figures.scales import mark_vacuous, setting_scale, value_scale
from stable_priors.report.style import MARKERS, PALETTE, line_style, observed_style

_SENSITIVITY_LINES = {
    "proved_sensitivity": ("proved upper bound", line_style("certified")),
    "searched_sensitivity": ("worst searched neighbour (estimate)", line_style("estimate")),
    "random_sensitivity": ("worst random neighbour (estimate)", line_style("estimate", PALETTE[2], "s")),
}
_MEASURED = "A distance to a neighbour is measured: it bounds the sensitivity from below, and is no proof."
_THIN: dict[str, Any] = {"linewidth": 0.6, "markersize": 2.2, "markeredgewidth": 0.5, "zorder": 3}
# The largest term is often nearly the whole bound, so the bound is a broad, pale line beneath the terms.
_BROAD: dict[str, Any] = {"linewidth": 2.2, "markersize": 5.5, "alpha": 0.45}


def sensitivity(sweep: Sweep) -> Iterator[Figure]:
    """Proved and measured sensitivities against steps, with a panel for each of the other settings."""
    points, others = sweep.distinct(STEPS).sort_values(STEPS), sweep.others(STEPS)
    columns = [name for name in SENSITIVITIES if (points[name] > 0).any()]
    if SIGMA in others and (sweep.done.scale.nunique() <= 1):  # sigma moves a centre only through its scale
        others.remove(SIGMA)
        points = (
            points.sort_values("runs_done").drop_duplicates([STEPS, *others], keep="last").sort_values(STEPS)
        )
    groups = [
        (name, rows) for name, rows in sweep.split(points, others) if (rows[columns] > 0).any(axis=None)
    ]
    for page in pages(groups, 3):
        figure, panels = new_figure(2.2, 1, len(page), sharey=True)
        for panel, (name, rows) in zip(panels, page, strict=True):
            for column in columns:
                if (rows[column] > 0).any():
                    draw_curve(panel, rows, STEPS, column, _SENSITIVITY_LINES[column][1])
            setting_scale(panel, rows[STEPS], ticks=8 if len(page) > 1 else 12)
            value_scale(panel, extent(points, *columns), logarithmic=True)
            panel.set_title(name.replace(", ", "\n"))
            panel.set_xlabel(setting_name(STEPS, sweep.wording))
        panels[0].set_ylabel(r"sensitivity $\|w_S - w_{S'}\|_2$", parse_math=True)
        notes = [sweep.seeds_note("Lines are", "bands run"), _MEASURED * (columns != [SENSITIVITIES[0]])]
        handles = [handle(*_SENSITIVITY_LINES[column]) for column in columns]
        yield frame_sweep(figure, sweep, handles, notes)


def theorems(sweep: Sweep, x: str) -> Iterator[Figure]:
    """Each theorem's epsilon above its terms, its bound and the gap that the test set shows."""
    present = sweep.theorems
    terms = {t: [name for name in sweep.terms(t) if sweep.points[name].notna().any()] for t in present}
    names = dict.fromkeys(term_name(column) for theorem in present for column in terms[theorem])
    looks = dict(zip(names, zip(cycle(PALETTE[1:]), cycle(MARKERS[1:])), strict=False))
    for where, points in _leading(sweep, x, present):
        figure, panels = new_figure(3.5, 2, len(present), sharex=True, height_ratios=[1, 1.5])
        for theorem, upper, lower in zip(present, *panels.reshape(2, -1), strict=True):
            bound, epsilon, grade = (f"{theorem}_{part}" for part in ("bound", "epsilon", "grade"))
            draw_graded(upper, points, x, epsilon, grade)
            value_scale(upper, extent(points, epsilon))
            upper.set_title(theorem_name(theorem))
            upper.set_ylabel(EPSILONS[theorem], parse_math=True, size="medium")
            for term in terms[theorem]:
                draw_graded(lower, points, x, term, grade, *looks[term_name(term)], **_THIN)
            draw_graded(lower, points, x, bound, grade, **_BROAD)
            draw_curve(lower, points, x, "gap", observed_style())
            setting_scale(lower, points[x], ticks=8)
            value_scale(lower, extent(points, bound, "gap", *terms[theorem]), logarithmic=True)
            mark_vacuous(lower)
            lower.set_xlabel(setting_name(x, sweep.wording), size="medium")
        panels[len(present)].set_ylabel("bound, and its terms", size="medium")
        grades = set(points[[f"{theorem}_grade" for theorem in present]].stack())
        weakest = drawn_grade(grades)
        handles = [
            *grade_handles(grades, **_BROAD),
            *[handle("true gap, on the test set", observed_style())] * int(points.gap.notna().any()),
            *(handle(f"{name} term", line_style(weakest, *look) | _THIN) for name, look in looks.items()),
        ]
        notes = [
            sweep.seeds_note("Lines are", "bands run"),
            "A run's terms add up to its bound. The true gap is the test risk less the empirical risk.",
            sweep.confidence_note(),
            "Of the other settings, these gave the least bound; the tables hold the rest." * bool(where),
        ]
        yield frame_sweep(figure, sweep, handles, notes, where)


def _leading(sweep: Sweep, x: str, present: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each data set and model, the combination of the other settings that holds the least bound.

    A kind that reads `x` goes before one that does not.
    """
    others = sweep.others(x)
    for _, points in sweep.split(
        sweep.distinct(x), [axis for axis in others if axis in ("data.source", "model.name")]
    ):
        bounds = [f"{theorem}_bound" for theorem in present]
        stable = [
            (name, rows) for name, rows in sweep.split(points, others) if rows[bounds].notna().any(axis=None)
        ]
        if stable:
            name, rows = min(
                stable, key=lambda one: (not sweep.read(one[1].iloc[0], [x]), one[1].bound.min())
            )
            yield name, rows.sort_values(x)

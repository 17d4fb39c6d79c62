"""The bound against one setting, alone or beside the epsilon and KL that trade off in it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stable_priors.report.figures.marks import (
    NAMED_BEST,
    draw_star,
    extent,
    grade_handles,
    handle,
    label_best,
    star_handles,
)
from stable_priors.report.figures.names import EPSILONS, setting_name
from stable_priors.report.figures.page import blank_figure, frame_sweep, new_figure
from stable_priors.report.figures.points import EXAMPLES, SIGMA, STEPS, THEOREMS, Sweep
from stable_priors.report.figures.scales import mark_vacuous, setting_scale, value_scale
from stable_priors.report.figures.series import Series, pages_of_series
from stable_priors.report.style import MUTED, observed_style


def trade_off(sweep: Sweep) -> Iterator[Figure]:
    """The bound against the prior's steps, beside its epsilon, its KL and, if that is tuned, its sigma."""
    causes = [("kl", "grade", "KL divergence of the posterior, nats")]
    if theorem := _theorem_of_the_bound(sweep):
        causes.insert(0, (f"{theorem}_epsilon", f"{theorem}_grade", f"Sensitivity {EPSILONS[theorem]}"))
    if SIGMA not in sweep.axes and sweep.done.sigma.nunique() > 1:
        causes.append(("sigma", "grade", r"The prior's width $\sigma$, tuned at each point"))
    for page in pages_of_series(sweep, STEPS):
        points = pd.concat(series.points for series in page)
        figure = blank_figure(2.0 + 0.4 * len(causes))
        panels = figure.subplot_mosaic([[y, "bound"] for y, _, _ in causes], width_ratios=[4, 5])
        for y, grade, title in causes:
            for series in page:
                series.draw(panels[y], STEPS, y, grade)
            setting_scale(panels[y], points[STEPS], ticks=11)
            value_scale(panels[y], extent(points, y), ticks=3)
            panels[y].set_title(title, loc="left", parse_math=True)
        handles = _draw_bounds(panels["bound"], sweep, page, STEPS, ticks=11)
        certified = (points.grade != "estimate").all()
        panels["bound"].set_title("Bound on the true risk" if certified else "Risk", loc="left")
        for panel in panels.values():
            panel.set_xlabel(setting_name(STEPS, sweep.wording))
            panel.label_outer()
            panel.tick_params(labelleft=True)
            for run in sweep.best(points).head(1).to_dict("records"):
                if sweep.read(run, [STEPS]):
                    panel.axvline(run[STEPS], color="0.7", linewidth=0.5, zorder=1)
        yield _framed(figure, sweep, page, handles)


def against(sweep: Sweep, axis: str) -> Iterator[Figure]:
    """The bound against any numeric setting. Examples are shown as m where every series counts the same."""
    counts_alike = axis == EXAMPLES and (sweep.done.groupby(axis).m.nunique() == 1).all()
    x = "m" if counts_alike else axis
    for page in pages_of_series(sweep, axis):
        figure, (panel,) = new_figure(2.3)
        handles = _draw_bounds(panel, sweep, page, x, ticks=12)
        panel.set(xlabel=sweep.wording.name(axis, setting_name(x, sweep.wording)), ylabel="risk")
        yield _framed(figure, sweep, page, handles)


def _draw_bounds(panel: Axes, sweep: Sweep, page: list[Series], x: str, ticks: int) -> list[Any]:
    """Draw each series' bound and test risk, and star the best runs. Return what the legend needs."""
    points = pd.concat(series.points for series in page)
    best = sweep.best(points)
    for series in page:
        series.draw(panel, x, "bound", "grade")
        series.draw_test_risk(panel, x)
    setting_scale(panel, points[x].dropna(), ticks)
    if points.bound_high.max() <= 1:
        value_scale(panel, [0, points[["bound_high", "test_risk_high"]].max().max()])
    else:
        value_scale(panel, extent(points, "bound", "test_risk"))
        mark_vacuous(panel)
    for run in best.to_dict("records"):
        draw_star(panel, run[x], run["bound"], run["grade"])
    if len(page) == 1:  # among several curves a label would hide some, and the notes have it
        label_best(panel, best, x)

    neutral = MUTED if page[0].name else None
    return [
        *grade_handles(points.grade, neutral),
        *[handle("test risk", observed_style(neutral))] * int(points.test_risk.notna().any()),
        *star_handles(best),
    ]


def _framed(figure: Figure, sweep: Sweep, page: list[Series], handles: list[Any]) -> Figure:
    notes = [
        sweep.seeds_note("Lines are", "bands run"),
        "A line without markers is a kind that this setting does not change." * any(s.flat for s in page),
        sweep.confidence_note(),
        sweep.best_note(pd.concat(series.points for series in page), NAMED_BEST),
    ]
    return frame_sweep(figure, sweep, handles, notes, series=[s.handle() for s in page if s.name])


def _theorem_of_the_bound(sweep: Sweep) -> str | None:
    """The theorem whose prior is the bound's own, which shows in their having the same KL."""
    points = sweep.points
    stable = [theorem for theorem in reversed(THEOREMS) if points[f"{theorem}_epsilon"].notna().any()]
    return max(stable, key=lambda name: np.sum(points[f"{name}_kl"] == points.kl), default=None)

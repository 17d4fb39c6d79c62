"""Every run's bound against its test risk."""

from collections.abc import Iterator
from itertools import cycle

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from stable_priors.report.figures.marks import drawn_grade, grade_handles, handle
from stable_priors.report.figures.page import frame_sweep, new_figure
from stable_priors.report.figures.points import KIND, Sweep
from stable_priors.report.figures.scales import mark_vacuous, value_scale
from stable_priors.report.style import MARKERS, MUTED, PALETTE, line_style, observed_style

_NAMED_SHADES = 12


def bound_and_test_risk(sweep: Sweep) -> Iterator[Figure]:
    """A mark for each run, coloured by its kind, or else by the first setting."""
    runs = sweep.done.dropna(subset="test_risk").astype({"bound": float, "test_risk": float})
    if runs.empty:
        return
    runs = runs[~sweep.keys(runs, sweep.varied).duplicated()]
    axis = KIND if KIND in sweep.settings else sweep.settings[0]
    ordered = axis in sweep.numeric
    groups = list(sweep.split(runs.sort_values(axis) if ordered else runs, [axis]))
    figure, (panel,) = new_figure(2.2)
    series = []
    for (name, group), (colour, marker) in zip(groups, _looks(len(groups), ordered), strict=False):
        for grade, rows in group.groupby("grade"):
            panel.plot(rows.test_risk, rows.bound, **line_style(grade, colour, marker) | {"linestyle": ""})
        series.append(handle(name, line_style(drawn_grade(group.grade), colour, marker) | {"linestyle": ""}))
    if ordered:
        series = series[:: -(-len(series) // _NAMED_SHADES)]
    handles = grade_handles(runs.grade, MUTED, linestyle="")
    value_scale(panel, [0, runs.bound.max()] if runs.bound.max() <= 1 else [*runs.bound, *runs.test_risk])
    mark_vacuous(panel)
    risks = np.linspace(0, 1.05 * runs.test_risk.max() or 1, 200)
    handles += panel.plot(risks, risks, label="bound = test risk", **observed_style() | {"marker": ""})
    panel.set(xlim=(0, risks[-1]), xlabel="test risk", ylabel="bound")
    below = (runs.bound < runs.test_risk).sum()
    note = (
        f"One mark for each run; the bound is below the test risk in {below} of {len(runs)}. "
        f"The test risk only estimates the true risk. {sweep.confidence_note()}"
    )
    yield frame_sweep(figure, sweep, handles, [note], series=series)


def _looks(count: int, ordered: bool) -> Iterator[tuple[str, str]]:
    """Shades for numbers and colours for names. One marker fewer than colours keeps many pairs apart."""
    shades = map(to_hex, matplotlib.colormaps["viridis"](np.linspace(0, 0.9, count)))
    return zip(shades if ordered else cycle(PALETTE), cycle(MARKERS[:-1]))

"""What goes in a panel: curves with their bands, and the best runs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from stable_priors._util.numbers import rounded_up
from stable_priors.report.style import GRADE_COLOURS, GRADE_NAMES, line_style

NAMED_BEST = 4


def draw_curve(panel: Axes, points: pd.DataFrame, x: str, y: str, style: dict[str, Any]) -> None:
    """Draw a median and its band, with a break at each absent point."""
    _draw_band(panel, points, x, y, style["color"])
    panel.plot(points[x], points[y], **style)


def draw_graded(
    panel: Axes,
    points: pd.DataFrame,
    x: str,
    y: str,
    grade: str,
    colour: str | None = None,
    marker: str = "o",
    **sizes: Any,
) -> None:
    """Draw a curve whose points may differ in grade. Only a stretch between two certificates is solid."""
    certified, estimated = points[grade] == "certified", points[grade] == "estimate"
    _draw_band(panel, points, x, y, colour or GRADE_COLOURS[drawn_grade(points[grade])])
    if estimated.any():
        reached = estimated | estimated.shift(1, fill_value=False) | estimated.shift(-1, fill_value=False)
        style = line_style("estimate", colour, marker)
        panel.plot(points[x], points[y].where(reached), markevery=estimated.tolist(), **style, **sizes)
    if certified.any():
        panel.plot(points[x], points[y].where(certified), **line_style("certified", colour, marker), **sizes)


def draw_level(panel: Axes, point: Any, y: str, style: dict[str, Any]) -> None:
    """Draw one point's median and band right across the panel."""
    if point[f"{y}_low"] < point[f"{y}_high"]:
        panel.axhspan(point[f"{y}_low"], point[f"{y}_high"], color=style["color"], alpha=0.12, linewidth=0)
    if pd.notna(point[y]):
        panel.axhline(point[y], **style).set_marker("")


def drawn_grade(grades: Iterable[Any]) -> str:
    """What several points are drawn as, together. One that is absent has no say."""
    return "estimate" if "estimate" in set(grades) else "certified"


def extent(points: pd.DataFrame, *columns: str) -> Any:
    """Every value that the bands of these columns reach."""
    return np.ravel(points[[column + end for column in columns for end in ("_low", "_high")]])


def draw_star(panel: Axes, x: float, y: float, grade: str) -> None:
    panel.plot(x, y, clip_on=False, zorder=6 if grade == "certified" else 5, **_star(grade))


def grade_handles(grades: Iterable[Any], colour: str | None = None, **style: Any) -> list[Line2D]:
    found = set(grades)
    return [handle(text, line_style(g, colour) | style) for g, text in GRADE_NAMES.items() if g in found]


def star_handles(best: pd.DataFrame) -> list[Line2D]:
    names = {"certified": "best certificate", "estimate": "best estimate"}
    return [handle(name, _star(grade)) for grade, name in names.items() if (best.grade == grade).any()]


def label_best(panel: Axes, best: pd.DataFrame, x: str) -> None:
    """Write the joint bound beside the best run."""
    for run in best.head(1).to_dict("records"):
        across, up = (panel.transScale + panel.transLimits).transform((run[x], run["bound"]))
        text = rounded_up(float(run["joint_bound"]))
        align, shift = ("left", 2) if across < 0.28 else ("right", -2) if across > 0.72 else ("center", 0)
        panel.annotate(
            f"joint bound {text}" if run["grade"] == "certified" else f"joint estimate {text}",
            (run[x], run["bound"]),
            (shift, -11 if up > 0.15 else 11),
            textcoords="offset points",
            ha=align,
            va="center",
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5},
            in_layout=False,
        )


def handle(label: str, style: dict[str, Any]) -> Line2D:
    return Line2D([], [], label=label, **style)


def _star(grade: str) -> dict[str, Any]:
    fill, edge = ("#f0e442", "black") if grade == "certified" else ("white", GRADE_COLOURS["estimate"])
    return {"marker": "*", "markersize": 8.5, "linestyle": "", "markerfacecolor": fill, "color": edge}


def _draw_band(panel: Axes, points: pd.DataFrame, x: str, y: str, colour: str) -> None:
    low, high = points[f"{y}_low"], points[f"{y}_high"]
    if (low < high).any():
        panel.fill_between(
            points[x], low, high, color=colour, alpha=0.09 if colour == "black" else 0.2, linewidth=0
        )
        alone = low.notna() & low.shift(1).isna() & low.shift(-1).isna()  # a band needs two points
        if alone.any():
            panel.vlines(points[x][alone], low[alone], high[alone], color=colour, alpha=0.3, linewidth=3)

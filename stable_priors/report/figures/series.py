"""The curves of a figure: one for each kind, and for each value of the other settings that it reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from stable_priors.report.figures.marks import draw_curve, draw_graded, draw_level, drawn_grade, handle
from stable_priors.report.figures.page import pages
from stable_priors.report.figures.points import KIND, Sweep
from stable_priors.report.style import MARKERS, PALETTE, line_style, observed_style

_A_PAGE = 6  # but kinds are there to be compared, so they may use every colour


@dataclass(frozen=True)
class Series:
    name: str
    points: pd.DataFrame
    colour: str | None  # None if it is alone, and coloured by grade
    marker: str
    flat: bool  # its kind does not read the axis

    def draw(self, panel: Axes, x: str, y: str, grade: str) -> None:
        if not self.flat:
            draw_graded(panel, self.points, x, y, grade, self.colour, self.marker)
        elif self._fullest[grade] != "none":
            draw_level(panel, self._fullest, y, line_style(self._fullest[grade], self.colour))

    def draw_test_risk(self, panel: Axes, x: str) -> None:
        if self.flat:
            draw_level(panel, self._fullest, "test_risk", observed_style(self.colour))
        else:
            draw_curve(panel, self.points, x, "test_risk", observed_style(self.colour))

    def handle(self) -> Line2D:
        grade = drawn_grade(self.points.grade)
        return handle(self.name, line_style(grade, self.colour, "" if self.flat else self.marker))

    @property
    def _fullest(self) -> Any:
        return self.points.loc[self.points.runs_done.idxmax()]


def pages_of_series(sweep: Sweep, axis: str) -> Iterator[list[Series]]:
    groups = sweep.split(sweep.distinct(axis), sweep.others(axis))
    finished = [(name, points.sort_values(axis)) for name, points in groups if points.bound.notna().any()]
    for page in pages(finished, len(PALETTE) if KIND in sweep.settings else _A_PAGE):
        yield [
            Series(name, points, colour if name else None, marker, not sweep.read(points.iloc[0], [axis]))
            for (name, points), colour, marker in zip(page, PALETTE, MARKERS, strict=False)
        ]

"""A sweep's table, summarised over its seeds and over nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from stable_priors._util.numbers import rounded_up
from stable_priors.report.figures.wording import Wording, value_text

STEPS, SIGMA, EXAMPLES, KIND, SEED = "prior.steps", "prior.sigma", "data.examples", "prior.kind", "seed"
THEOREMS = ("theorem4", "theorem5", "theorem6")
SENSITIVITIES = ("proved_sensitivity", "searched_sensitivity", "random_sensitivity")
ESTIMATES = "An estimate rests on a measured sensitivity, and is not a certificate."

_MEASURES = (
    "m",
    "bound",
    "empirical_risk",
    "test_risk",
    "kl",
    "sigma",
    *SENSITIVITIES,
    *(f"{theorem}_{part}" for theorem in THEOREMS for part in ("bound", "epsilon", "kl")),
)
_GRADES = ("grade", *(f"{theorem}_grade" for theorem in THEOREMS))
_OUTCOME = ("data", "model", *_GRADES, *(name for name in _MEASURES if name != "sigma"))

Key = tuple[tuple[str, Any], ...]  # some axes, with a value of each


@dataclass(frozen=True)
class Sweep:
    name: str
    runs: pd.DataFrame  # as `load_sweep` returns it
    wording: Wording = field(default_factory=Wording)

    @property
    def axes(self) -> list[str]:
        return list(self.runs.attrs["axes"])

    @cached_property
    def varied(self) -> list[str]:
        """The axes that take several values. A grid of one point is known by its seed."""
        return [axis for axis in self.axes if self.runs[axis].nunique() > 1] or [SEED]

    @cached_property
    def settings(self) -> list[str]:
        """The axes that tell one point from another. Seeds do so only when nothing else does."""
        return [axis for axis in self.varied if axis != SEED] or [SEED]

    @cached_property
    def numeric(self) -> list[str]:
        """The settings that a curve can run along: steps and examples first."""
        axes = [a for a in self.settings if a != SEED and self.runs[a].dtype.kind in "iuf"]
        return sorted(axes, key=lambda axis: (axis != STEPS, axis != EXAMPLES))

    @cached_property
    def done(self) -> pd.DataFrame:
        return self.runs[self.runs.status == "done"]

    @cached_property
    def points(self) -> pd.DataFrame:
        """One row for each combination of the settings: each measure's median, `_low` and `_high` over seeds.

        Of two middle values the median is the larger, so that it is always some run's own figure.
        """
        runs = self.runs
        keys = [runs[axis] for axis in self.settings]
        measures = self.done.reindex(index=runs.index, columns=[*_MEASURES, *self.terms()]).astype(float)
        measures["gap"] = measures.test_risk - measures.empirical_risk
        seeds = measures.groupby(keys, sort=False, dropna=False)
        points = pd.concat(
            [
                seeds.quantile(0.5, interpolation="higher"),
                seeds.min().add_suffix("_low"),
                seeds.max().add_suffix("_high"),
            ],
            axis=1,
        )
        labels = self.done.reindex(index=runs.index, columns=[*_GRADES, "useless"]).astype(object)
        is_median = measures.bound == seeds.bound.transform("quantile", 0.5, interpolation="higher")
        useless = labels.useless.where(is_median & (labels.useless != ""))
        labels = labels.assign(status=runs.status, useless=useless)
        alike = labels.groupby(keys, sort=False, dropna=False)
        return points.assign(
            **{name: alike[name].agg(_weakest) for name in _GRADES},
            status=alike.status.agg("min"),  # done, or else failed, or else missing
            useless=alike.useless.first(),
            runs=alike.size(),
            runs_done=seeds.bound.count(),
        ).reset_index()

    @cached_property
    def theorems(self) -> list[str]:
        """Those that give some point a bound."""
        return [theorem for theorem in THEOREMS if self.points[f"{theorem}_bound"].notna().any()]

    def terms(self, theorem: str = "theorem") -> list[str]:
        return [name for name in self.runs if name.startswith(theorem) and "_term_" in name]

    def others(self, *axes: str) -> list[str]:
        return [axis for axis in self.settings if axis not in axes]

    @cached_property
    def unread(self) -> set[tuple[str, str]]:
        """Each kind and axis such that the kind has the same outcome at every value of the axis."""
        if KIND not in self.settings:
            return set()
        unread = set()
        for kind, runs in self.done.groupby(KIND):
            outcomes = runs.reindex(columns=_OUTCOME)
            for axis in self.others(KIND):
                alike = outcomes.groupby([runs[other] for other in self.varied if other != axis])
                if alike.size().max() > 1 and (alike.nunique(dropna=False) == 1).all(axis=None):
                    unread.add((str(kind), axis))
        return unread

    def read(self, point: Any, axes: Iterable[str]) -> list[str]:
        """Those of these axes that make a difference to the point's kind."""
        return [axis for axis in axes if (str(point.get(KIND)), axis) not in self.unread]

    def keys(self, points: pd.DataFrame, axes: Sequence[str], kept: Sequence[str] = ()) -> pd.Series:
        """Each row's values on the axes that its kind reads, and on those `kept` in any case."""
        rows = points.to_dict("records")
        keys = [tuple((axis, row[axis]) for axis in [*self.read(row, axes), *kept]) for row in rows]
        return pd.Series(keys, points.index, dtype=object)

    def distinct(self, *kept: str) -> pd.DataFrame:
        """The points, without those that repeat another along an unread axis other than `kept`."""
        fullest = self.points.sort_values("runs_done", ascending=False, kind="stable")
        return fullest[~self.keys(fullest, self.others(*kept), kept).duplicated()].sort_index()

    def split(self, points: pd.DataFrame, axes: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield the name and the points of each combination of these axes."""
        groups: dict[Key, list[Any]] = {}
        for index, key in self.keys(points, axes).items():
            groups.setdefault(key, []).append(index)
        for key, indices in groups.items():
            yield self.wording.label(dict(key), list(dict(key))), points.loc[indices]

    def best(self, points: pd.DataFrame) -> pd.DataFrame:
        """The best runs among these points, the least joint bound first. `row` is a run's point."""
        rows = {key: row for row, key in self.keys(points, self.settings).items()}
        best = self.done[self.done.best.astype(bool)]
        best = best.assign(row=[rows.get(key) for key in self.keys(best, self.settings)])
        return best.dropna(subset="row").drop_duplicates(["row", "grade"]).sort_values("joint_bound")

    @cached_property
    def title(self) -> str:
        """The sweep's name, with whatever all its runs share."""
        shared = [self.done[name].dropna().unique() for name in ("data", "model", "kind")]
        problem = [self.wording.value(values[0]) for values in shared if len(values) == 1]
        name = self.wording.value(self.name)
        return ": ".join(filter(None, ["" if name in problem else name, ", ".join(problem)]))

    def seeds_note(self, middle: str, spread: str) -> str:
        seeds = self.points.runs.max()
        note = f"{middle} the median of {seeds} seeds; {spread} from the least to the greatest."
        return note if seeds > 1 else ""

    def confidence_note(self) -> str:
        deltas = self.done.delta.unique()
        level = f"δ = {deltas[0]:g}" if len(deltas) == 1 else "its own δ"
        note = f"Each certificate holds at {level} on its own, not jointly with the others."
        grades = set(self.done.grade)
        return " ".join([note] * ("certified" in grades) + [ESTIMATES] * ("estimate" in grades))

    def useless_note(self, points: pd.DataFrame) -> str:
        reasons = " or ".join(points.useless.dropna().unique())
        return reasons and f"A useless bound is {reasons}."

    def best_note(self, points: pd.DataFrame, limit: int) -> str:
        named = [
            f"the best {'certificate' if run['grade'] == 'certified' else 'estimate'} is "
            f"{rounded_up(float(run['joint_bound']))} "
            f"({self.wording.describe(run, self.read(run, self.varied))})"
            for run in self.best(points).to_dict("records")
        ]
        return (
            f"With the union over the whole grid paid, {'; '.join(at_most(limit, named))}." if named else ""
        )

    def absent(self, status: str) -> list[tuple[str, str]]:
        """Name the runs that are "missing" or "failed", with their errors. A point's seeds share a name."""
        runs = self.runs[self.runs.status == status]
        runs = runs.assign(error=runs.error.astype(object).fillna(""))
        named = [axis for axis in self.settings if axis != SEED]
        absent = []
        for _, rows in runs.groupby([*named, "error"], sort=False, dropna=False):
            first = rows.to_dict("records")[0]
            seeds = [f"seed = {', '.join(map(value_text, rows[SEED]))}"] if SEED in self.axes else []
            name = ", ".join(filter(None, [self.wording.describe(first, named), *seeds]))
            absent.append((name or "the only point", first["error"]))
        return absent

    def absent_notes(self, limit: int) -> list[str]:
        return [
            f"{status.capitalize()}: {'; '.join(at_most(limit, [name for name, _ in absent]))}."
            for status in ("missing", "failed")
            if (absent := self.absent(status))
        ]


def at_most(limit: int, texts: list[str]) -> list[str]:
    return texts if len(texts) <= limit else [*texts[:limit], f"and {len(texts) - limit} more"]


def _weakest(grades: pd.Series) -> str:
    """A summary is certified only if every run in it is."""
    found = set(grades.dropna())
    return "none" if not found else "certified" if found == {"certified"} else "estimate"

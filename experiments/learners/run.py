"""Measure each PAC learner's error against m, beside its control and its hold-out certificate.

    python experiments/learners/run.py [--only NAME ...] [--out FOLDER]

It prints the medians over the seeds, and writes NAME.png for each learner.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import tyro
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from threadpoolctl import threadpool_limits

import stable_priors as sp
from stable_priors.checks.pac_problems import Bernoulli, Harmonic, Problem, ReluProblem
from stable_priors.methods.learners.certifying import Learner, clipped_risk
from stable_priors.report.figures.page import frame, new_figure
from stable_priors.report.figures.scales import setting_scale, value_scale
from stable_priors.report.figures.wording import Wording
from stable_priors.report.style import MARKERS, MUTED, PALETTE, line_style, observed_style, styled

HELD_OUT = FRESH = 20_000  # rows that a certificate counts, and rows on which it is then tried


@dataclass(frozen=True)
class Study:
    title: str
    sizes: tuple[int, ...]  # m
    seeds: int
    cap: float
    curves: dict[str, tuple[Callable[[np.random.Generator], Problem], Learner]]  # the last is the control
    measure: Literal["eps", "error"] = "eps"
    rows_per_m: float = 1.0  # Alphatron needs m / 4 more, to pick its step


def relu(units: int, directions: int) -> Learner:
    return partial(sp.learners.positive_relu, units=units, directions=directions)


def alphatron(degree: int) -> Learner:
    return partial(sp.learners.alphatron, degree=degree)


STUDIES = {
    "positive-relu": Study(
        "Positive ReLU networks in 20 dimensions",
        sizes=(2500, 10_000, 40_000, 160_000),
        seeds=5,
        cap=1.0,
        curves={
            "2 units": (partial(ReluProblem.random, units=2), relu(2, 180)),
            "2 units, 0.01 apart": (
                lambda _: ReluProblem.planar(np.array([0, 0.01]), np.ones(2)),
                relu(2, 180),
            ),
            "4 units": (partial(ReluProblem.random, units=4), relu(4, 300)),
            "control: mixed signs": (lambda _: ReluProblem.cancelling(), relu(4, 300)),
        },
    ),
    "sphere-descent": Study(
        "Descent on the sphere in 8 dimensions, with 1,000 units and 500 steps",
        sizes=(80, 400, 2000, 10_000),
        seeds=3,
        cap=0.01,
        curves={
            "x1": (lambda _: Harmonic(1), sp.learners.sphere_descent),
            "x1 x2": (lambda _: Harmonic(2), sp.learners.sphere_descent),
            "control: x1 x2 x3": (lambda _: Harmonic(3), sp.learners.sphere_descent),
        },
    ),
    "alphatron": Study(
        "Alphatron in 5 dimensions, with 500 steps",
        sizes=(250, 1000, 4000, 16_000),
        seeds=3,
        cap=1.0,
        curves={
            "two sigmoids, D = 3": (lambda _: Bernoulli.two_sigmoids(), alphatron(3)),
            "product, D = 2": (lambda _: Bernoulli.product(), alphatron(2)),
            "control: product, D = 1": (lambda _: Bernoulli.product(), alphatron(1)),
        },
        measure="error",
        rows_per_m=1.25,
    ),
}


def trial(study: Study, curve: str, m: int, seed: int) -> dict[str, str | float]:
    pose, learner = study.curves[curve]
    problem, source = pose(np.random.default_rng(seed)), np.random.default_rng([seed, m])
    rows = round(study.rows_per_m * m) + HELD_OUT
    result = sp.learners.certify(
        partial(learner, seed=seed),
        *problem.draw(source, rows),
        cap=study.cap,
        held_out=HELD_OUT / rows,
        independent=True,  # they were drawn so
    )
    error = problem.error(result.predict)
    fresh = study.cap * clipped_risk(result.predict, problem.draw(source, FRESH), study.cap)
    measured = math.sqrt(error / problem.scale) if study.measure == "eps" else error
    return {"curve": curve, "m": m, study.measure: measured, "bound": result.bound, "fresh": fresh}


def draw(study: Study, trials: pd.DataFrame) -> Figure:
    with styled():
        figure, (errors, bounds) = new_figure(1.9, columns=2)
        handles = []
        for index, (curve, rows) in enumerate(trials.groupby("curve", sort=False)):
            colour, marker = MUTED if curve.startswith("control") else PALETTE[index], MARKERS[index]
            by_m = rows.drop(columns="curve").groupby("m")
            medians, spread = by_m.median(), by_m[study.measure]
            errors.plot(medians[study.measure], **observed_style(colour))
            errors.fill_between(medians.index, spread.min(), spread.max(), color=colour, alpha=0.15, lw=0)
            handles += bounds.plot(medians.bound, label=curve, **line_style("certified", colour, marker))
            bounds.plot(medians.fresh, **observed_style(colour))
        value_scale(errors, trials[study.measure], logarithmic=True)
        errors.set_ylim(top=1.7 * trials[study.measure].max())
        value_scale(bounds, trials[["bound", "fresh"]])
        errors.set_title("Relative error, eps" if study.measure == "eps" else "Squared error", loc="left")
        bounds.set_title(f"Squared error in y, clipped at {study.cap:g}", loc="left")
        for panel in (errors, bounds):
            setting_scale(panel, study.sizes, ticks=5)
            panel.set_xlabel("m, the rows that train")
        handles += [
            Line2D([], [], label="certified bound", **line_style("certified", "black")),
            Line2D([], [], label="measured, not a bound", **observed_style()),
        ]
        note = (
            f"Medians of {study.seeds} seeds, whose range is shaded. The left panel compares with E[y | x]. "
            f"Each certificate counts {HELD_OUT:,} more rows, at delta = 0.05."
        )
        return frame(figure, Wording(), study.title, handles, [note])


def main(
    only: tuple[Literal["positive-relu", "sphere-descent", "alphatron"], ...] = (),
    out: Path = Path(__file__).parent,
) -> None:
    """Measure the learners that --only names, or all three, and write their figures to --out."""
    out.mkdir(parents=True, exist_ok=True)
    for name in only or STUDIES:
        study = STUDIES[name]
        cases = [
            (curve, m, seed) for curve in study.curves for m in study.sizes for seed in range(study.seeds)
        ]
        with threadpool_limits(1):  # the matrices are small
            trials = pd.DataFrame([trial(study, *case) for case in cases])
        medians = trials.groupby(["curve", "m"], sort=False).median()
        print(study.title, medians.to_string(float_format="{:.4g}".format), sep="\n")
        print(f"The fresh rows' loss was above {sum(trials.fresh > trials.bound)} of {len(trials)} bounds.\n")
        draw(study, trials).savefig(out / f"{name}.png", dpi=200)


if __name__ == "__main__":
    tyro.cli(main)

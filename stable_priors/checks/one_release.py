"""One noisy release with a known answer, on which the jackknife rule is nearly tight.

An input is one of 2^24 axes and its label is a fair sign, so any weights have a true risk of 1/2. The weights
are the mean of label times input, plus noise. An axis that no example lies on changes neither the leak nor
the empirical risk, so it is left out.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.keys import generator, stream
from stable_priors.bounds.rules import Jackknife, Terms
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage, Role
from stable_priors.trajectory.release import release

M = 10_000
FOLDS = 8
AXES = 2**24
MARGIN = 0.5  # what an example adds to its own weight, in standard deviations of the noise
_SIGMA = float(np.float32(1 / (M * MARGIN)))
_PROBLEM = "one release"
_FOLD_OF = np.arange(M) % FOLDS


def check(plan: Plan) -> Iterator[Coverage | Comparison]:
    source, key = generator(plan.seed, f"check {_PROBLEM}"), stream(plan.seed, f"check {_PROBLEM}")
    risks, leaks, ratios = np.zeros((3, plan.repeats))
    for repeat in range(plan.repeats):
        _, axes = np.unique(source.integers(AXES, size=M), return_inverse=True)
        labels = 2 * source.integers(2, size=M) - 1
        means = _neighbours(axes, labels)
        y, leaks[repeat], _ = release(means, _SIGMA, key, repeat)
        weights = np.asarray(y)
        risks[repeat] = np.mean((weights[axes] > 0) != (labels > 0))
        ratios[repeat] = _log_ratio(weights, means)
    worst = np.argmin(leaks - ratios)
    yield Comparison("leak", _PROBLEM, float(leaks[worst]), float(ratios[worst]))
    cases: dict[str, tuple[Role, Any]] = {
        "jackknife": ("certified", leaks),
        "leak / 3": ("control", leaks / 3),
    }
    for statement, (role, paid) in cases.items():
        bounds = Jackknife(M, FOLDS, paid).bound(risks, Terms(0.0), math.log(plan.delta))
        yield Coverage.of(statement, _PROBLEM, role, plan.delta, risks, 0.5, bounds)


def _neighbours(axes: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float32]:
    """Return the mean of label times input without each fold, as [fold, axis]."""
    sums = np.bincount(_FOLD_OF * M + axes, labels, FOLDS * M).reshape(FOLDS, M)
    return ((sums.sum(0) - sums) / (M - M // FOLDS)).astype(np.float32)


def _log_ratio(released: NDArray[Any], means: NDArray[Any]) -> float:
    """The leak by its definition, sum_k ln(q / p_k) at what was released, in float64."""
    offsets = released - means.astype(np.float64)
    return float(np.sum(offsets**2) - FOLDS * np.sum(offsets.mean(0) ** 2)) / (2 * _SIGMA**2)

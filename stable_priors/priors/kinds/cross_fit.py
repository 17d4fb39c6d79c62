"""A prior for each fold, trained without that fold, and one posterior for all."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from stable_priors._runtime.weights import size
from stable_priors.data.sample import Sample
from stable_priors.models.regression import LinearRegression
from stable_priors.models.tasks import Task
from stable_priors.priors.constructors import Fit, fold_priors
from stable_priors.priors.kinds.built_in import Defaults
from stable_priors.priors.kinds.folded import Folded
from stable_priors.priors.prior import Prior

# Each fold pays for the whole grid, which on a small table costs more than a search gains. Standardised rows
# have a known scale, so one width serves, and the number of steps sets the centre's length against it.
_SMALL_TABLE = 1000  # examples
_FOR_SMALL_TABLES = {"steps": (8, 32, 128), "learning_rate": (4.0,), "sigma": 0.5, "scale": 1.0}
# Scaled targets do the same for regression, where two folds' weights differ by about sqrt(weights / m)
# if a ridge holds them together along collinear columns.
_SMALL_REGRESSION = 5000
_WIDTH, _WIDEST, _RIDGE = 1.5, 0.6, 6


@dataclass(frozen=True, kw_only=True)
class CrossFit(Folded):
    folds: int = 2

    for_linear: ClassVar[Defaults] = {"steps": (1, 4, 16, 64), "learning_rate": (4.0, 16.0, 64.0, 256.0)}
    for_networks: ClassVar[Defaults] = {
        "steps": (64, 256, 1024),
        "learning_rate": (0.01, 0.03),
        "batch_size": 64,
    }

    def completed(self, task: Task, m: int) -> Self:
        is_open = self == CrossFit(folds=self.folds)
        return Folded.completed(replace(self, **self._for_few(task, m)) if is_open else self, task, m)

    def _for_few(self, task: Task, m: int) -> Defaults:
        """Return a smaller grid, if the examples are few and their scale is known."""
        if isinstance(task, LinearRegression):
            sigma = min(float(f"{_WIDTH * math.sqrt(size(task.initial) / m):.2g}"), _WIDEST)
            is_small = self.context.is_scaled and m < _SMALL_REGRESSION
            return {"steps": (128,), "sigma": sigma, "weight_decay": _RIDGE / m} if is_small else {}
        is_small = task.convexity is not None and self.context.is_standardised and m < _SMALL_TABLE
        return _FOR_SMALL_TABLES if is_small else {}

    def priors(self, fit: Fit, sample: Sample, seed: int) -> list[Prior]:
        return fold_priors(fit, sample, self.folds, seed)

    def copies(self) -> tuple[int, int]:
        return self.size * self.folds, 0

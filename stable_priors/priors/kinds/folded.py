"""Recipes whose descent sees no example that its prior is held against, so that it may train in any way."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import jax
import numpy as np
import optax
from numpy.typing import NDArray

from stable_priors._runtime.memory import joined
from stable_priors._runtime.stages import stage
from stable_priors._runtime.weights import Weights, unstack
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import descents
from stable_priors.models.aggregate import SignTask
from stable_priors.models.losses import CappedError
from stable_priors.models.noise import noisy_model
from stable_priors.models.tasks import Task
from stable_priors.priors.constructors import Fit
from stable_priors.priors.kinds.built_in import Defaults, Descending
from stable_priors.priors.kinds.distillation import lessons
from stable_priors.priors.prior import Prior
from stable_priors.priors.recipe import Candidate
from stable_priors.settings.tables import CUSTOM, DistillationSettings, Schedule


@dataclass(frozen=True, kw_only=True)
class Folded(Descending):
    schedule: Schedule = "constant"
    label_smoothing: float = 0.0
    distillation: DistillationSettings = field(default_factory=DistillationSettings)

    suits_signs = True
    for_regression: ClassVar[Defaults] = {
        "steps": (64, 512),
        "learning_rate": (0.5,),
        "batch_size": 2048,
        "optimiser": "momentum",
    }
    for_signs: ClassVar[Defaults] = {
        "steps": (1024, 4096),
        "learning_rate": (0.03, 0.1),
        "batch_size": 64,
        "optimiser": "adam",
    }

    def priors(self, fit: Fit, sample: Sample, seed: int) -> list[Prior]:
        """Decide which rows `fit` is given."""
        raise NotImplementedError

    def completed(self, task: Task, m: int) -> Self:
        soft = {"prior.label_smoothing": self.label_smoothing, "distillation": self.distillation.copies}
        if len(used := [name for name, value in soft.items() if value]) > 1:
            raise ValueError("distillation has its own temperature, so leave prior.label_smoothing out")
        if used and (isinstance(task, SignTask) or noisy_model(task).outputs != task.classes):
            raise ValueError(f"{used[0]} needs a model with one logit for each class")
        if self.schedule != "constant" and self.optimiser == CUSTOM:
            raise ValueError("an Optax object has its own schedule, so leave prior.schedule out")
        return super().completed(task, m)

    def fixes_scale(self, task: Task) -> bool:
        """A regressor's outputs have one right scale, which descent finds."""
        return isinstance(task.loss, CappedError) or super().fixes_scale(task)

    def defaults(self, task: Task, m: int) -> Defaults:
        return self.for_signs if isinstance(task, SignTask) else super().defaults(task, m)

    def at_rate(self, task: Task, sample: Sample, seed: int, rate: float) -> list[Candidate]:
        def fit(rows: NDArray[np.intp]) -> list[Weights]:
            if not self.distillation.copies:
                return self._descend(task, self._smoothed(task, sample), rows, seed, rate)
            taught = lessons(task, sample, rows, self.distillation, self.context, seed)
            folds = [self._descend(task, one, np.arange(one.size)[None], seed, rate) for one in taught]
            return [
                jax.tree.map(lambda *parts: np.concatenate(parts), *at) for at in zip(*folds, strict=True)
            ]

        return self.at_each_count(self.priors(fit, sample, seed), rate)

    def _descend(self, task: Task, sample: Sample, rows: Any, seed: int, rate: float) -> list[Weights]:
        """Train on each row of `rows`, and return the stacked displacements for each step count."""

        def run(at: list[int]) -> list[Weights]:
            descent = self.descent(at[-1], rate, rows.shape[1], seed, self.schedule)
            inputs = rows, task, sample, descent, np.array(at)
            trained = stage(
                "folds", lambda: joined(descents(*inputs, "Folds"), len(rows), "the folds"), inputs
            )
            return unstack(jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), trained))

        if self.schedule == "constant":
            return run(self.step_counts)
        return [run([count])[0] for count in self.step_counts]  # each has a schedule of its own length

    def _smoothed(self, task: Task, sample: Sample) -> Sample:
        if not self.label_smoothing:
            return sample
        x, y = sample.rows
        labels = optax.smooth_labels(jax.nn.one_hot(y, task.classes), self.label_smoothing)
        return sample.with_rows(Sample(x, np.asarray(labels)))

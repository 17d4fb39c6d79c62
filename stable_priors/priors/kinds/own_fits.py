"""Priors whose centre comes from a user's own `fit(x, y, key)`, which returns the model's weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import numpy as np

from stable_priors._runtime.keys import stream
from stable_priors._runtime.weights import Weights, stack
from stable_priors._util.optional import filled, known
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.models.architectures import named
from stable_priors.models.tasks import Task
from stable_priors.priors.constructors import OWN_FIT, Fit, fold_priors, split_priors, stable_priors
from stable_priors.priors.kinds.built_in import BuiltIn
from stable_priors.priors.prior import Prior
from stable_priors.priors.recipe import Candidate
from stable_priors.stability.centres import claimed_centre


@dataclass(frozen=True)
class OwnFit(BuiltIn):
    fit: Callable[[Any, Any, jax.Array], Any] = field()

    @property
    def label(self) -> str:
        details = [f"{name}={value}" for name, value in self.options.items() if value is not None]
        return f"{self.name} ({', '.join([getattr(self.fit, '__name__', 'own fit'), *details])})"

    def centres(self, task: Task, sample: Sample, seed: int, rate: float | None) -> list[Candidate]:
        def each(rows: Any) -> list[Weights]:
            return [stack([self.centre(task, sample, part, seed) for part in rows])]

        return [Candidate(prior) for prior in self.priors(each, sample, seed)]

    def priors(self, fit: Fit, sample: Sample, seed: int) -> list[Prior]:
        raise NotImplementedError

    def centre(self, task: Task, sample: Sample, examples: Any, seed: int) -> Weights | Gaussian:
        """Call `fit` on copies of exactly these examples' rows."""
        x, y = Sample(self.context.inputs, np.asarray(sample.rows.y)).take(sample.members(examples))
        fitted = self.fit(x, y, stream(seed, "own prior"))
        if not isinstance(fitted, Gaussian):
            return self.context.adapter.displacement(fitted, "the result of fit")
        mean, scales = (
            self.context.adapter.displacement(fitted.mean, "the result of fit"),
            named(fitted.scale),
        )
        if missing := [name for name in mean if name not in scales]:
            raise ValueError(f"the result of fit needs standard deviations for the array {missing[0]!r}")
        return Gaussian(mean, {name: scales[name] for name in mean})


@dataclass(frozen=True)
class CrossFit(OwnFit):
    """A cross-fitted prior that your code trains.

    Args:
        fit: `fit(x, y, key)` gets the rows outside one fold, always with one key, and returns weights.
            It may return `sp.Gaussian(weights, standard_deviations)`, which sigma then multiplies.
        folds: How many parts to cut the sample into; 2 by default.
    """

    folds: int | None = None

    suits_signs = True

    def completed(self, task: Task, m: int) -> Self:
        return filled(super().completed(task, m), folds=2)

    def priors(self, fit: Fit, sample: Sample, seed: int) -> list[Prior]:
        return fold_priors(fit, sample, known(self.folds), seed, (OWN_FIT,))

    def copies(self) -> tuple[int, int]:
        return known(self.folds), 0


@dataclass(frozen=True)
class Split(OwnFit):
    """A prior that your code trains on some of the rows. The bound counts only the others.

    Args:
        fit: As for `CrossFit`.
        fraction: The part of the rows that it gets; a half by default.
    """

    fraction: float | None = None

    suits_signs = True

    def priors(self, fit: Fit, sample: Sample, seed: int) -> list[Prior]:
        return split_priors(fit, sample, known(self.fraction), seed, (OWN_FIT,))


@dataclass(frozen=True)
class Stable(OwnFit):
    """A prior that your code trains on the whole sample. It rests on your claim, so it gives an estimate.

    Args:
        fit: `fit(x, y, key)` gets every row, and returns weights.
        sensitivity: The furthest that one example can move them, as a Euclidean distance.
    """

    sensitivity: float

    is_stable = True

    def centres(self, task: Task, sample: Sample, seed: int, rate: float | None) -> list[Candidate]:
        centre = self.centre(task, sample, np.arange(sample.size), seed)
        claimed = claimed_centre(centre, self.sensitivity, sample.size)
        return [Candidate(prior) for prior in stable_priors([claimed], sample, (OWN_FIT,))]


OWN_FITS = {fit.name: fit for fit in (CrossFit, Split, Stable)}

"""What the built-in recipes share: a grid of widths and scales, and one of steps and step sizes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from stable_priors._runtime.weights import flatten
from stable_priors._util.optional import filled, known
from stable_priors._util.progress import track
from stable_priors._util.refusals import NotApplicable
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent
from stable_priors.distributions.protocols import Family
from stable_priors.distributions.table import FAMILIES
from stable_priors.models.aggregate import SignTask
from stable_priors.models.regression import LinearRegression
from stable_priors.models.tasks import Task
from stable_priors.priors.constructors import on_grid, one_of
from stable_priors.priors.ladder import Ladder
from stable_priors.priors.prior import Prior
from stable_priors.priors.recipe import Candidate, Context, Recipe
from stable_priors.settings.tables import CUSTOM, DescentSettings, PosteriorSettings, Schedule

Defaults = dict[str, Any]

# Settings that a prior does not read if it has no width, or trains no posterior.
OF_WIDTH = ("prior.sigma", "prior.scale", "risk.draws", "risk.delta_fraction")
OF_POSTERIOR = tuple(f"posterior.{one.name}" for one in fields(PosteriorSettings))

_SIGMA_FOR_ZERO_WEIGHTS = 2.0**-6
_SIGMA_FOR_REGRESSION = 0.5  # the noise that it adds to a typical prediction, in units of the targets
_PRETRAINED_NARROWING = 16  # noise that suits fresh weights would wipe out what these have learnt


@dataclass(frozen=True, kw_only=True)
class BuiltIn(Recipe):
    """Its fields are the settings `prior.*` of the same names, or whole tables such as `neighbours`."""

    sigma: float | None = None
    scale: float | Literal["search"] | None = None
    context: Context = field(default=Context(), compare=False, repr=False)

    reads_prior_table = True
    family: ClassVar[str] = "gaussian"
    is_stable = False
    suits_signs: ClassVar[bool] = False  # the `binary` model, whose signs have no gradient

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "build" in vars(cls):
            raise ValueError(f"{cls.__name__}.build would never be called; subclass sp.Recipe to write one")

    def within(self, context: Context) -> Self:
        return replace(self, context=context)

    def completed(self, task: Task, m: int) -> Self:
        if isinstance(task, SignTask) and not self.suits_signs:
            raise NotApplicable(
                "binary's signs have no gradient, so its prior is data-free, or trained through the closed "
                f"form as split, hold-out, cross-fit or fold-mixture; not {self.name}"
            )
        return filled(self, scale=1.0)

    def build(self, task: Task, sample: Sample, seed: int) -> list[Prior]:
        return [candidate.prior for candidate in self.candidates(task, sample, seed)]

    def candidates(self, task: Task, sample: Sample, seed: int, rate: float | None = None) -> list[Candidate]:
        return self.gridded(self.centres(task, sample, seed, rate), task, sample)

    def centres(self, task: Task, sample: Sample, seed: int, rate: float | None) -> Iterable[Candidate]:
        """Build the priors at unit width, with nothing paid for. A sweep's points may share them."""
        raise NotImplementedError

    def gridded(self, centres: Iterable[Candidate], task: Task, sample: Sample) -> list[Candidate]:
        scales = Ladder.around(1.0, scan=True) if self.scale == "search" else known(self.scale)
        family, sigmas = self.shape(task, sample), self.sigma or self._sigmas(task)
        return [
            replace(one, prior=one_of(on_grid(replace(one.prior, family=family), sigmas, scales), self.size))
            for one in centres
        ]

    def shape(self, task: Task, sample: Sample) -> Family:
        return FAMILIES[self.family]

    def _sigmas(self, task: Task) -> Ladder:
        if isinstance(task, LinearRegression):
            return Ladder.around(_SIGMA_FOR_REGRESSION)
        typical = np.sqrt(np.mean(flatten(task.initial) ** 2))
        if self.context.is_pretrained:
            typical /= _PRETRAINED_NARROWING
        middle = 2.0 ** round(np.log2(typical / 2)) if typical else _SIGMA_FOR_ZERO_WEIGHTS
        return Ladder.around(middle, scan=task.convexity is not None)


@dataclass(frozen=True, kw_only=True)
class Descending(BuiltIn):
    """A recipe that trains its centres by our descent. At a constant rate, all step counts share one run."""

    steps: tuple[int, ...] | None = None
    learning_rate: tuple[float, ...] | None = None
    batch_size: int | None = None
    weight_decay: float = 0.0
    optimiser: Any = None
    shares_neighbours: bool = field(default=False, compare=False, repr=False)  # among its step counts

    for_linear: ClassVar[Defaults]
    for_networks: ClassVar[Defaults]
    # The linear regressor's loss is 1-smooth, so a step of 2 is safe on any data.
    for_regression: ClassVar[Defaults] = {"steps": (1, 4, 16), "learning_rate": (2.0,)}

    @property
    def step_counts(self) -> list[int]:
        return sorted(set(known(self.steps)))

    @property
    def size(self) -> int:
        """The size of the grid, whatever diverges or is never visited."""
        return len(self.step_counts) * len(set(known(self.learning_rate)))

    def completed(self, task: Task, m: int) -> Self:
        # A linear head's 0-1 risk ignores its scale, so there a search over sigma covers the scale too.
        is_redundant = task.convexity is not None and task.is_zero_one and self.sigma is None
        scale = 1.0 if is_redundant or self.fixes_scale(task) else "search"
        recipe = filled(BuiltIn.completed(filled(self, scale=scale), task, m), **self.defaults(task, m))
        recipe = filled(recipe, optimiser="sgd")
        rates = known(recipe.learning_rate)  # an Optax object has its own
        return replace(recipe, learning_rate=rates[:1] if recipe.optimiser == CUSTOM else rates)

    def fixes_scale(self, task: Task) -> bool:
        """Whether the user has said how long a step is."""
        return bool(self.learning_rate)

    def defaults(self, task: Task, m: int) -> Defaults:
        if isinstance(task, LinearRegression):
            return self.for_regression
        return self.for_linear if task.convexity else self.for_networks

    def centres(self, task: Task, sample: Sample, seed: int, rate: float | None) -> Iterator[Candidate]:
        rates = [one for one in sorted(set(known(self.learning_rate))) if rate in (None, one)]
        for one in track(rates, "Priors"):
            yield from self.at_rate(task, sample, seed, one)

    def at_rate(self, task: Task, sample: Sample, seed: int, rate: float) -> Iterable[Candidate]:
        """Yield a candidate for each of `step_counts`."""
        raise NotImplementedError

    def gridded(self, centres: Iterable[Candidate], task: Task, sample: Sample) -> list[Candidate]:
        return super().gridded((one for one in centres if one.steps in self.step_counts), task, sample)

    def at_each_count(self, priors: Sequence[Prior], rate: float) -> list[Candidate]:
        return [Candidate(prior, steps, rate) for prior, steps in zip(priors, self.step_counts, strict=True)]

    def descent(
        self, steps: int, rate: float, rows: int, seed: int, schedule: Schedule = "constant"
    ) -> Descent:
        settings = DescentSettings(steps, rate, self.batch_size, self.weight_decay, self.optimiser, schedule)
        return Descent.plan(settings, rows, seed, self.context.optimiser)

    def unread(self, linear: bool) -> dict[str, str]:
        return {"prior.learning_rate": "an Optax object has its own"} if self.optimiser == CUSTOM else {}

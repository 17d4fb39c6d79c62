"""Noisy descent on all of S, which pays for the measured distance between its steps and its neighbours'."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

from stable_priors._runtime.weights import size
from stable_priors._util.optional import filled, known
from stable_priors.data.features import default_set_aside
from stable_priors.data.sample import Sample
from stable_priors.descent.chunks import numbers_per_example
from stable_priors.distributions.point import PointFamily
from stable_priors.distributions.protocols import Family
from stable_priors.models.noise import noisy_model
from stable_priors.models.tasks import Task
from stable_priors.priors.kinds.built_in import OF_POSTERIOR, OF_WIDTH, BuiltIn
from stable_priors.priors.recipe import Aside, Candidate
from stable_priors.priors.released import cut_slice, deformed, released_prior, require_untraced
from stable_priors.settings.tables import CUSTOM, Predictor, TrajectorySettings
from stable_priors.trajectory.outputs import has_logits
from stable_priors.trajectory.plan import Plan, noise_for
from stable_priors.trajectory.survey import Slice

_LEAK, _MANY_OUTPUTS = 0.57, 9  # nats, times the root of m and of the outputs but one, up to that many
_DIRECTIONS, _SMALL_MODEL = 3, 10_000  # for each nat; a larger model needs more
_STEPS, _FEW_STEPS = 64, 32
_DEAR = 10**10  # numbers that one pass over the sample computes
# The learning rate times the steps. A classifier's layers, and its clipped gradients, lengthen each step.
_TOTAL_RATE, _BOLD_TOTAL_RATE = 3.2, 12.8
_MOST_FOLDS = 8


@dataclass(frozen=True, kw_only=True)
class Trajectory(BuiltIn):
    steps: tuple[int, ...] | None = None
    learning_rate: tuple[float, ...] | None = None
    folds: int | None = None
    weight_decay: float = 0.0
    clip: float | None = None
    optimiser: Any = None
    predictor: Predictor | None = None
    trajectory: TrajectorySettings = field(default_factory=TrajectorySettings)

    searched_on_named_data = 2**25 * 2**47  # its tables in experiments/search-space.toml

    @property
    def size(self) -> int:
        return len(self._grid)

    @property
    def _grid(self) -> list[tuple[int, float, int]]:
        """Each candidate's steps, its learning rate, and its place among the noises or the leaks."""
        levels = range(len(known(self.trajectory.noise or self.trajectory.leak)))
        return list(
            itertools.product(sorted(set(known(self.steps))), sorted(set(known(self.learning_rate))), levels)
        )

    def completed(self, task: Task, m: int) -> Self:
        settings = self.trajectory
        if settings.leak and settings.noise:
            raise ValueError("trajectory.leak sets the noise, so give only one of it and trajectory.noise")
        if self.context.aside is None:
            settings = filled(settings, set_aside=default_set_aside(m, self.context.is_grouped))
        m = max(m - (settings.set_aside or 0), 1)
        outputs = noisy_model(task).outputs
        leak = float(f"{_LEAK * math.sqrt(m * min(max(outputs - 1, 1), _MANY_OUTPUTS)):.1g}")
        directions = _DIRECTIONS * leak * max(size(task.initial) / _SMALL_MODEL, 1) ** 0.25
        settings = filled(
            settings, directions=float(f"{directions:.2g}"), leak=None if settings.noise else (leak,)
        )
        # One fold more saves about leak / (F - 1)^2, and costs one more ln(candidates / delta).
        folds = 1 + round(math.sqrt(leak / max(self.context.choice_cost, 1)))
        steps = _FEW_STEPS if is_dear(task, m) else _STEPS
        recipe = filled(replace(self, trajectory=settings), steps=(steps,), optimiser="sgd")
        is_deep_classifier = has_logits(task, outputs) and not task.convexity
        rate = min(
            (_TOTAL_RATE if is_deep_classifier else _BOLD_TOTAL_RATE) / max(*known(recipe.steps), 1), 1.0
        )
        recipe = filled(recipe, learning_rate=(rate,), folds=max(min(folds, _MOST_FOLDS), 2))
        if recipe.optimiser == CUSTOM:  # an Optax object has its own rate
            recipe = replace(recipe, learning_rate=known(recipe.learning_rate)[:1])
        return BuiltIn.completed(
            replace(recipe, sigma=1.0, scale=1.0) if self.ships_centre else recipe, task, m
        )

    def centres(self, task: Task, sample: Sample, seed: int, rate: float | None) -> Iterator[Candidate]:
        return self._walks(task, sample, seed, [point for point in self._grid if rate in (None, point[1])])

    def retraced(
        self, task: Task, sample: Sample, seed: int, point: tuple[int, float, int], releases: NDArray[Any]
    ) -> list[Candidate]:
        points = [one for one in self._grid if one == point]
        return self.gridded(self._walks(task, sample, seed, points, releases), task, sample)

    def _walks(
        self, task: Task, sample: Sample, seed: int, points: list[tuple[int, float, int]], stored: Any = None
    ) -> Iterator[Candidate]:
        require_untraced(task, sample, seed)
        settings, aside, rows = self.trajectory, self.context.aside, None
        if settings.set_aside:
            cut, rows = cut_slice(sample, settings.set_aside, seed)
            aside = Aside(cut.x, cut.y, lambda x: x)
        x, y, as_inputs = known(aside)
        copies = deformed(x, as_inputs, settings.deformation, seed) if settings.consistency else None
        laid_out = Slice.of(task, Sample(as_inputs(x), y), copies)
        for point in points:
            plan = self._plan(*point)
            prior, made = released_prior(task, sample, rows, laid_out, plan, known(self.folds), seed, stored)
            yield Candidate(prior, *point, trajectory=made)

    def _plan(self, steps: int, rate: float, level: int) -> Plan:
        settings = self.trajectory
        noises = settings.noise or [
            noise_for(leak, steps, known(self.folds)) for leak in known(settings.leak)
        ]
        return Plan(
            steps,
            rate,
            noises[level],
            known(settings.directions),
            settings.output_clip,
            settings.reach,
            self.weight_decay,
            settings.consistency or None,
            self.clip,
            settings.local_steps,
            settings.shaped,
            self.context.optimiser or self.optimiser,
        )

    @property
    def ships_centre(self) -> bool:
        return self.predictor == "fixed"

    def shape(self, task: Task, sample: Sample) -> Family:
        return PointFamily() if self.ships_centre else super().shape(task, sample)

    def unread(self, linear: bool) -> dict[str, str]:
        cases = {
            "a fixed predictor has no width, no posterior and no draws": self.ships_centre
            and [*OF_WIDTH, *OF_POSTERIOR],
            "an Optax object has its own": self.optimiser == CUSTOM and ["prior.learning_rate"],
            "trajectory.consistency is 0": not self.trajectory.consistency and ["trajectory.deformation"],
        }
        return {path: reason for reason, paths in cases.items() for path in paths or ()}

    def copies(self) -> tuple[int, int]:
        return sum(steps + 1 for steps, _, _ in self._grid), 6 * known(self.folds)


def is_dear(task: Task, m: int) -> bool:
    """Whether a step is so much work that fewer are taken by default."""
    return m * numbers_per_example(task) > _DEAR

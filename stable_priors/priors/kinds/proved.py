"""Descent on S with a proved sensitivity. Neighbours are still searched for, and must stay within it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import ClassVar

from stable_priors._util.optional import known
from stable_priors.data.sample import Sample
from stable_priors.models.tamed import linearised_convexity, require_exact_loss
from stable_priors.models.tasks import Convexity, Task
from stable_priors.priors.constructors import provable, stable_priors
from stable_priors.priors.kinds.built_in import Defaults
from stable_priors.priors.kinds.measured import Measured, with_neighbours
from stable_priors.priors.recipe import Candidate
from stable_priors.stability.centres import proved_centres

_CLIP = 1.0


@dataclass(frozen=True, kw_only=True)
class Proved(Measured):
    clip: float | None = None

    for_linear: ClassVar[Defaults] = {"steps": (1, 8, 64)}
    for_networks: ClassVar[Defaults] = {"steps": (1, 16), "clip": _CLIP}

    def fixes_scale(self, task: Task) -> bool:
        return bool(self.learning_rate and (self.clip or task.convexity))

    def defaults(self, task: Task, m: int) -> Defaults:
        convexity = task.convexity or linearised_convexity(task, self.clip or _CLIP)
        largest = (convexity or Convexity.of_softmax(self.clip or _CLIP)).longest_step(self.weight_decay)
        defaults = super().defaults(task, m)
        if max(self.learning_rate or [0]) > largest or not convexity:
            defaults = defaults | {"steps": (1,)}  # only a single step is then proved
        has_two = task.convexity and task.classes
        return defaults | {"learning_rate": (largest / 4, largest) if has_two else (largest,)}

    def at_rate(self, task: Task, sample: Sample, seed: int, rate: float) -> Iterator[Candidate]:  # type: ignore[override]
        for _, counts in groupby(self.step_counts, lambda steps: bool(task.convexity) or steps <= 1):
            at = list(counts)
            tamed = provable(task, at[-1], known(self.clip or _CLIP))
            measured = cache(partial(self.distances, tamed, sample, seed, rate))
            centres = proved_centres(tamed, sample, self.descent(at[-1], rate, sample.size, seed), at)
            for steps, prior in zip(at, stable_priors(centres, sample), strict=True):
                reach = at[-1] if self.shares_neighbours else steps
                yield with_neighbours(Candidate(prior, steps, rate), partial(measured, reach))

    def require_sound(self, task: Task) -> None:
        require_exact_loss(task)

    def unread(self, linear: bool) -> dict[str, str]:
        return super().unread(linear) | (
            {"prior.clip": "the linear head needs no clipping"} if linear else {}
        )


@dataclass(frozen=True, kw_only=True)
class Laplace(Proved):
    family = "laplace"


@dataclass(frozen=True, kw_only=True)
class Grid(Proved):
    family = "grid"

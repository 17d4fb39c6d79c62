"""The baseline: train one deterministic model on some examples, and bound its risk on the others."""

from dataclasses import dataclass, replace
from typing import Self

from stable_priors.data.sample import Sample
from stable_priors.distributions.point import PointFamily
from stable_priors.distributions.protocols import Family
from stable_priors.models.tasks import Task
from stable_priors.priors.kinds.built_in import OF_POSTERIOR, OF_WIDTH
from stable_priors.priors.kinds.split import Split


@dataclass(frozen=True, kw_only=True)
class HoldOut(Split):
    ships_centre = True

    def completed(self, task: Task, m: int) -> Self:
        return replace(super().completed(task, m), sigma=1.0, scale=1.0)

    def shape(self, task: Task, sample: Sample) -> Family:
        return PointFamily.of(task, sample)

    def unread(self, linear: bool) -> dict[str, str]:
        paths = [*OF_WIDTH, "rule", "tune_for", *OF_POSTERIOR]
        return super().unread(linear) | dict.fromkeys(paths, "a hold-out bound has no posterior and no draws")

"""A trajectory that is broken on purpose."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from stable_priors.trajectory.survey import Survey
from stable_priors.trajectory.walk import Walk


class CleanWalk(Walk):
    """It pays for the noisy release, and gives its optimiser the mean without the noise."""

    def _releaser(self) -> Callable[[Survey, int], dict[str, Any]]:
        noiseless = replace(self, plan=replace(self.plan, noise=0.0))
        paid, clean = super()._releaser(), Walk._releaser(noiseless)
        return lambda at, step: paid(at, step) | {"release": clean(at, step)["release"]}

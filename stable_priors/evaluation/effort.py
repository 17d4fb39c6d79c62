"""How much work a task gets by default. Only its shapes are read."""

from typing import NamedTuple

from stable_priors._runtime.weights import size
from stable_priors.descent.chunks import numbers_per_example
from stable_priors.models.noise import noisy_model
from stable_priors.models.tasks import Task

_HEAVY = 200_000  # numbers that a gradient computes for each example, as with convolutions
_NORMALS = 2**33  # Monte Carlo draws about this many at most
_FEWEST_DRAWS = 1000
_SMALL = 20_000  # weights, and numbers for each example


class Effort(NamedTuple):
    steps: int  # of the posterior
    batch_size: int
    variances: str
    draws: int


def effort_for(task: Task) -> Effort:
    if task.convexity:
        effort = Effort(3000, 1024, "per-weight", 2_000_000)
    elif numbers_per_example(task) > _HEAVY:
        effort = Effort(1000, 64, "per-layer", 50_000)
    else:
        effort = Effort(2000, 256, "per-layer", 200_000)
    affordable = max(_NORMALS // size(noisy_model(task).noise), _FEWEST_DRAWS)
    return effort._replace(draws=min(effort.draws, affordable))


def learning_rate_for(task: Task) -> float:
    """Adam's, for a posterior in units of its prior."""
    return min(8 / size(task.initial) ** 0.5, 0.1)


def tries_for(task: Task) -> int:
    """How many draws a fixed predictor is picked from. Each costs a pass over the sample."""
    return 64 if size(task.initial) < _SMALL and numbers_per_example(task) < _SMALL else 8

"""Which kind of prior a run gets, if it names none. The choice reads settings and shapes, not values."""

from stable_priors._runtime.weights import size
from stable_priors.pipeline.problem import Problem
from stable_priors.priors.kinds.trajectory import is_dear
from stable_priors.settings.config import Config

_BLANK = Config()
_OF_PRIORS = ("prior", "distillation", "rule")
# The limits within which experiments/default_prior.py finds the trajectory ahead.
_FEWEST_EXAMPLES = 150
_FEWEST_NAMED = 5000  # on a named data set, where it pays for a longer search
_LARGEST_BINARY_TABLE = 20_000
_MOST_WEIGHTS = 2**21  # each step's release is a copy of them


def default_kind(config: Config, linear: bool, problem: Problem | None) -> str:
    """Without the `problem`, a network's two kinds are not told apart. They read the same settings then."""
    if config.tune_for:
        return "proved"
    if config.model.name == "binary":
        return "split"
    has_posterior = config.posterior != _BLANK.posterior or config.model.weights == "trained-on-sample"
    if config.trajectory != _BLANK.trajectory or (config.predictor == "fixed" and not has_posterior):
        return "trajectory"
    if not config.is_plain:
        return "cross-fit"
    if linear:
        return "proved"
    is_open = all(getattr(config, name) == getattr(_BLANK, name) for name in _OF_PRIORS)
    return "trajectory" if is_open and problem and _suits_trajectory(problem) else "cross-fit"


def _suits_trajectory(problem: Problem) -> bool:
    config, task, m = problem.config, problem.task, problem.sample.size
    starts_fresh = not (config.model.weights or config.posterior.pretrain_steps)
    fewest = _FEWEST_NAMED if problem.is_named and config.searched is None else _FEWEST_EXAMPLES
    is_binary_table = task.classes == 2 and len(problem.input_shape) == 1
    return (
        starts_fresh
        and task.is_zero_one
        and not config.data.group
        and m >= fewest
        and not (is_binary_table and m > _LARGEST_BINARY_TABLE)
        and size(task.initial) <= _MOST_WEIGHTS
        and not is_dear(task, m)
    )

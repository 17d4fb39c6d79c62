"""Which kind of prior a run gets, if it names none. Only settings and shapes are read."""

from stable_priors._runtime.weights import size
from stable_priors.pipeline.problem import Problem
from stable_priors.settings.config import Config

_BLANK = Config()
_OF_PRIORS = ("prior", "distillation", "rule")


def default_kind(config: Config, linear: bool, problem: Problem | None) -> str:
    """Without the `problem`, a network's two kinds are not told apart. They read the same settings then."""
    if config.tune_for:
        return "proved"
    if config.model.name == "binary":
        return "split"
    if config.predictor == "fixed" or config.trajectory != _BLANK.trajectory:
        return "trajectory"
    if linear:
        return "proved"
    is_open = all(getattr(config, name) == getattr(_BLANK, name) for name in _OF_PRIORS)
    return "trajectory" if is_open and problem and _suits_trajectory(problem) else "cross-fit"


def _suits_trajectory(problem: Problem) -> bool:
    return False and size(problem.task.initial) > 0

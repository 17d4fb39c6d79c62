"""What a user ships: fresh draws from the posterior, one draw, or its mean."""

from dataclasses import fields

from stable_priors.distributions.protocols import Family
from stable_priors.evaluation.predictors.draw import OneDraw
from stable_priors.evaluation.predictors.mean import Mean
from stable_priors.evaluation.predictors.protocol import RANDOM, Predictor

__all__ = ["PREDICTORS", "RANDOM", "Predictor", "predictor_for"]

PREDICTORS: dict[str, type[Predictor]] = {kind.name: kind for kind in (Predictor, OneDraw, Mean)}


def predictor_for(name: str | None, family: Family, **options: int | None) -> Predictor:
    """Return the kind with this name, given those of the `options` that it has.

    A posterior on one predictor is its own draw, and its own mean.
    """
    if name not in (None, *PREDICTORS):
        raise ValueError(f"predictor must be one of {', '.join(PREDICTORS)}, got {name!r}")
    kind = PREDICTORS[name] if name and family.has_width else Predictor
    given = {one.name: options.get(one.name) for one in fields(kind)}
    return kind(**{option: value for option, value in given.items() if value is not None})

"""The rules and radii by name. A run folder is read through these tables, so it imports nothing."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from stable_priors.bounds.binomial import HoldOut
from stable_priors.bounds.margin import Margin
from stable_priors.bounds.radii import BoundedDifferences, OneStepVariance, Radius
from stable_priors.bounds.rules import (
    CrossFitted,
    Jackknife,
    MaxDivergence,
    Rule,
    StableCentre,
    StableDraw,
    Unseen,
)
from stable_priors.bounds.theorems import Theorem4, Theorem5, Theorem6

RULES: dict[str, type[Rule]] = {
    rule.name: rule
    for rule in (
        Unseen,
        CrossFitted,
        Jackknife,
        StableCentre,
        StableDraw,
        Margin,
        MaxDivergence,
        Theorem4,
        Theorem5,
        Theorem6,
        HoldOut,
    )
}
RADII: dict[str, type[Radius]] = {radius.name: radius for radius in (BoundedDifferences, OneStepVariance)}


def rule_of(described: dict[str, Any]) -> Rule:
    parts = {
        name: of(described[name])
        for name, of in (("radius", radius_of), ("earned", rule_of))
        if name in described
    }
    return _adapter(RULES[described["name"]]).validate_python(described | parts)


def radius_of(described: dict[str, Any]) -> Radius:
    return _adapter(RADII[described["name"]]).validate_python(described)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)

"""A user's own rule, and what is left of one in a run folder that is read without its code."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

from stable_priors._util.extensions import Extension
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import DerivedRule, Rule, Terms


@dataclass(frozen=True)
class OwnRule(DerivedRule, Extension):
    """A bound of your own. Subclass it as a frozen dataclass, and write `bound`.

    `bound(risk, terms, log_delta)` must hold for every posterior at once, with probability
    1 - exp(log_delta). It gets an upper limit on the empirical risk, and must grow with it. It is called with
    JAX values to train and with floats to certify, and `terms.xp` is the module that suits them. For other
    means than the risk, override `statistics`.

    Attributes:
        grounds: The priors that the proof covers: "unseen" has not seen the examples counted, "cross-fit" has
            one centre for each fold, "stable" has seen them all, and "jackknife" has seen noisy releases.
            Any other prior is refused.
        earned: The rule that the prior has by itself, filled in for you. Most have a `complexity`.
            For a cross-fitted prior it is the sum of each fold's, as in `bounds.cross_fit`.
        m: The number of examples that the bound counts.
    """

    earned: Any = field(default=None, kw_only=True, repr=False, compare=False)

    grounds: ClassVar[tuple[str, ...]] = ("unseen",)

    def described(self) -> dict[str, Any]:
        options = {name: list(v) if isinstance(v, tuple) else v for name, v in self.options.items()}
        parts = {"m": self.m, "events": list(self.events), "earned": self.earned.described()}
        return {"name": self.name, "own": options, **parts}


@dataclass(frozen=True)
class StoredRule(Rule):
    """It knows the one bound that was stored. At any other confidence it vouches for nothing."""

    description: dict[str, Any]
    value: float
    log_delta: float

    @property
    def name(self) -> str:
        return self.description["name"]

    @property
    def m(self) -> int:  # type: ignore[override]
        return self.description["m"]

    @property
    def events(self) -> tuple[str, ...]:
        return tuple(self.description["events"])

    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return self.value if log_delta == self.log_delta else math.inf

    def described(self) -> dict[str, Any]:
        return self.description

"""The hold-out bound: one predictor, scored on examples that it has not seen."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import betainc, betaincc

from stable_priors.bounds.kl import invert
from stable_priors.bounds.numerics import Real, first_beyond, round_up
from stable_priors.bounds.rules import Rule, Terms

_TAIL_ALLOWANCE = 1 + 1e-11  # for the error of SciPy's incomplete beta function
_LEAST_LOG_TAIL = -500.0  # well short of where that function underflows


def hold_out(errors: int, m: int, delta: float) -> Real:
    """Bound the error rate of a classifier that errs on `errors` of m examples that it has not seen.

    L <= the largest p with Pr(binomial(m, p) <= errors) >= delta
    """
    if errors > m:
        raise ValueError(f"errors must be at most m = {m}, got {errors}")
    return HoldOut(m, zero_one=True).bound(errors / m, Terms(0.0), math.log(delta))


@dataclass(frozen=True)
class HoldOut(Rule):
    """One deterministic predictor, so no KL. The binomial tail for the 0-1 loss, and for any other:

    kl(risk || L) <= ln(1 / delta) / m
    """

    m: int
    zero_one: bool
    name: Literal["hold-out"] = "hold-out"

    @property
    def events(self) -> tuple[str, ...]:
        return ("hold_out",)

    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        if terms.kl > 0:  # then it is not the predictor that was fixed in advance
            return 1.0
        if not self.zero_one or log_delta < _LEAST_LOG_TAIL:
            return invert(risk, round_up(-log_delta / max(self.m, 1)))
        errors = np.round(np.asarray(risk, np.float64) * self.m)
        shapes = errors + 1, self.m - errors

        def unlikely(p: Real) -> Real:
            if log_delta > -math.log(2):  # the smaller tail is the accurate one
                return betainc(*shapes, p) > -math.expm1(log_delta)
            return betaincc(*shapes, p) < math.exp(log_delta)

        root = first_beyond(lambda p: (errors < self.m) & unlikely(p), np.zeros_like(errors))
        return np.minimum(root * _TAIL_ALLOWANCE, 1.0)

    def for_class(self, m: int) -> Rule:
        return replace(self, m=m)

"""Margin bounds: from a posterior's risk to that of one predictor at its mean (Biggs and Guedj 2022)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import InstanceOf

from stable_priors.bounds.kl import invert
from stable_priors.bounds.numerics import Real, check_count, check_positive, namespace, round_up
from stable_priors.bounds.rules import DerivedRule, Rule, Terms, Unseen


@dataclass(frozen=True)
class Margin(DerivedRule):
    """L(F) <= L(Q) / c, if Q's margin is at most `margin` with probability c wherever F errs.

    Attributes:
        earned: Bounds L(Q), under the loss that counts such a margin as an error.
        margin: The margin t.
        c: That probability. Unless it is positive, the bound is 1.
        copies: How many independent draws one of Q's predictors averages.
        form: Which argument gives c.
    """

    earned: InstanceOf[Rule]
    margin: Real
    c: Real
    copies: int = 1
    form: str = ""
    name: Literal["margin"] = "margin"

    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        xp, of_posterior = namespace(risk, self.c), self.earned.bound(risk, self._copied(terms), log_delta)
        return round_up(of_posterior / xp.maximum(self.c, 1e-30)).clip(max=1)

    def score(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return self.earned.score(risk, self._copied(terms), log_delta) / self.c

    def penalty(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return self.earned.penalty(risk, self._copied(terms), log_delta)

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        return self.earned.complexity(self._copied(terms), log_delta)  # type: ignore[attr-defined]

    def for_class(self, m: int) -> Rule:
        return replace(self, earned=self.earned.for_class(m))

    def described(self) -> dict[str, Any]:
        return vars(self) | {"earned": self.earned.described()}

    def _copied(self, terms: Terms) -> Terms:
        return Terms(self.copies * terms.kl, self.copies**0.5 * terms.distance)


def spectral_margin(
    risk: float,
    margin: float,
    spectral_norms: Sequence[float],
    frobenius_norms: Sequence[float],
    width: int,
    m: int,
    delta: float,
    *,
    radius: float = 1.0,
) -> float:
    """Bound the error of a ReLU network without biases by its norms (Neyshabur et al. 2018).

    `risk` is the rate at which its margin on the sample is at most g = `margin`, which must be fixed in
    advance or paid for in delta. With l layers, B = `radius`, h = `width` and u = sqrt(2 ln(l m)):

        KL <= 17 B^2 l^2 (sqrt(h) + u)^2 prod s_i^2 sum (||W_i||_F^2 / s_i^2) / g^2
        L <= kinv(risk + 1 / m, (KL + ln(2 J sqrt(m) / delta)) / m) / (1 - 1 / m)

    J counts the prior's widths, which the proof in the manual lists.
    """
    if not 0 < len(spectral_norms) == len(frobenius_norms):
        raise ValueError("spectral_norms and frobenius_norms need one entry for each layer")
    for spectral, frobenius in zip(spectral_norms, frobenius_norms, strict=True):
        check_positive(spectral_norms=spectral, frobenius_norms=frobenius)
    check_count(1, width=width)
    check_positive(margin=margin, radius=radius)
    layers, gain = len(spectral_norms), radius * math.prod(spectral_norms)
    if not margin <= math.sqrt(2) * gain <= margin * math.sqrt(m):  # the risk is 1, or else KL exceeds 17 m
        return 1.0
    ranks = math.fsum((f / s) ** 2 for s, f in zip(spectral_norms, frobenius_norms, strict=True))
    kl = 17 * (layers * (math.sqrt(width) + math.sqrt(2 * math.log(layers * m))) * gain / margin) ** 2 * ranks
    widths = math.ceil(2 * math.log2(m)) + 1  # a quarter of a doubling apart, over a factor of sqrt(m)
    complexity = Unseen((m,)).complexity(Terms(kl), math.log(delta / widths))
    return min(round_up(invert(min(risk + 1 / m, 1), round_up(complexity / m)) / (1 - 1 / m)), 1.0)

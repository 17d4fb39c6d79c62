"""Certify a random choice among finitely many predictors, with a Gibbs prior that has seen the sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stable_priors.bounds import gibbs_epsilon, gibbs_log_eta, massart
from stable_priors.bounds.categorical import as_losses, gibbs
from stable_priors.bounds.numerics import Real, check_non_negative
from stable_priors.bounds.rules import MaxDivergence
from stable_priors.bounds.theorems import Theorem4, Theorem5
from stable_priors.certificate import IID, Certificate, Ledger, Premise
from stable_priors.methods.gibbs import best_gibbs

RuleName = Literal["max-divergence", "theorem4", "theorem5"]

_PREMISES = (
    IID,
    Premise(
        "finite-class",
        "stated",
        "the predictors, the loss and the candidates for g were fixed without the sample",
    ),
    Premise(
        "gibbs", "proved", "the Gibbs prior has D_inf sensitivity 2g / m, and mass at least exp(-g) / |H|"
    ),
)
_ROOT_M_MULTIPLES = (0, 1, 3, 9)  # g = k sqrt(m) adds about k^2 / 2 to the complexity


@dataclass(frozen=True)
class FiniteResult:
    """The certificate bounds the risk of drawing a predictor from `posterior` for each new example."""

    certificate: Certificate
    posterior: NDArray[np.float64]
    prior: NDArray[np.float64]
    g: float


def certify_finite(
    losses: ArrayLike,
    *,
    delta: float = 0.05,
    g: float | Sequence[float] | None = None,
    rule: RuleName = "max-divergence",
) -> FiniteResult:
    """Return the posterior with the least bound, under a prior proportional to exp(-g empirical risk).

    Args:
        losses: losses[example, predictor] in [0, 1], for predictors that were fixed without the examples.
        delta: The probability that the bound is allowed to be wrong.
        g: One value, or a grid that the ledger pays for. The default depends only on the number of examples.
        rule: "max-divergence", "theorem4" or "theorem5".
    """
    table = as_losses(losses)
    if rule not in get_args(RuleName):
        raise ValueError(f"rule must be one of {get_args(RuleName)}, got {rule!r}")
    grid = np.multiply(_ROOT_M_MULTIPLES, math.sqrt(len(table))) if g is None else np.ravel(g).astype(float)
    if grid.size == 0 or not np.isfinite(grid).all():
        raise ValueError(f"g needs at least one value, all finite, got {g}")
    check_non_negative(g=grid.min())
    risks = np.array([math.fsum(column) for column in table.T]) / len(table)
    results = [_certify(risks, len(table), float(value), rule, delta, len(grid)) for value in grid]
    return min(results, key=lambda result: result.certificate.bound)


def gibbs_rule(name: RuleName, m: int, g: float, hypotheses: int) -> MaxDivergence | Theorem4 | Theorem5:
    """Return the named rule, with the constants that a Gibbs prior on this many hypotheses earns."""
    epsilon, log_hypotheses = gibbs_epsilon(g, m), math.log(hypotheses)
    if name == "theorem4":
        return Theorem4(m, epsilon, gibbs_log_eta(g, log_hypotheses), massart(m, log_hypotheses))
    return (
        Theorem5(m, epsilon, massart(m, log_hypotheses)) if name == "theorem5" else MaxDivergence(m, epsilon)
    )


def _certify(risks: Real, m: int, g: float, name: RuleName, delta: float, candidates: int) -> FiniteResult:
    rule, log_prior = gibbs_rule(name, m, g, len(risks)), gibbs(risks, g)
    ledger = Ledger.split(delta, rule.events, candidates)
    certificate, (posterior,) = best_gibbs(risks[None], log_prior, rule, ledger, _PREMISES)
    return FiniteResult(certificate, posterior, np.exp(log_prior), g)

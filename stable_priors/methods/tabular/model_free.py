"""Milani Fard and Pineau's model-free bound: how far a table of action values lies from the optimal one."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize

from stable_priors._runtime.keys import generator
from stable_priors.bounds.numerics import Real, check_count, check_positive, round_up
from stable_priors.bounds.rules import Rule, Terms
from stable_priors.certificate import Budget, Certificate, Premise, Risk
from stable_priors.methods.tabular.model_based import ModelBased
from stable_priors.methods.tabular.transitions import Transitions

_TRAINING_DRAWS = 128
_DRAWS_AT_ONCE = 4096
_NARROWEST = -20.0  # the log of the posterior's width over the prior's

_UNSEEN = Premise("unseen-table", "stated", "the prior's table and width were fixed without the transitions")


@dataclass(frozen=True)
class ModelFree(Rule):
    """Here the risk is ||q - Bhat q||, and the bound is on ||q - q*||, both in units of the largest value:

    bound = risk / (1 - discount) + the gap of `ModelBased`, with a mean for each state and action
    """

    m: int
    pairs: int
    amplification: float
    discount: float
    name: str = "model-free"

    def radius(self, kl: Real, log_delta: float) -> Real:
        return ModelBased(self.m, self.pairs, self.amplification).cost(0.0, Terms(kl), log_delta)

    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return round_up(risk / (1 - self.discount) + self.radius(terms.kl, log_delta))


@dataclass(frozen=True)
class AnyTable(ModelFree):
    """The same for every table at once, with no prior. The radius is Hoeffding's, at q* alone."""

    name: Literal["model-free, any table"] = "model-free, any table"

    @property
    def events(self) -> tuple[str, ...]:
        return ("hoeffding",)

    def radius(self, kl: Real, log_delta: float) -> Real:
        return self.amplification * math.sqrt((math.log(2 * self.pairs) - log_delta) / (2 * self.m))


class Tables(NamedTuple):
    """Tables q[state, action] that are drawn from N(mean, scale^2), and then clipped to [0, largest]."""

    mean: NDArray[np.float64]
    scale: float
    largest: float

    def draw(self, count: int, source: np.random.Generator | None = None) -> NDArray[np.float64]:
        """Return `count` tables, with fresh randomness unless a generator is given."""
        noise = np.random.default_rng(source).standard_normal((count, *self.mean.shape))
        return np.clip(self.mean + self.scale * noise, 0, self.largest)

    def kl(self, prior: "Tables") -> float:
        """That of the Gaussians, which clipping can only lower."""
        ratio, distance = self.scale / prior.scale, np.linalg.norm(self.mean - prior.mean) / prior.scale
        return float(self.mean.size * max((ratio**2 - 1) / 2 - math.log(ratio), 0) + distance**2 / 2)


@dataclass(frozen=True, eq=False)
class ModelFreeResult:
    """A distribution over tables of action values, with a bound on its distance from the optimal table.

    Attributes:
        certificate: Its bound is `bound` in units of 1 / (1 - discount).
        posterior: It has a `mean`, a `scale` and `draw(count)`. Without a prior, it is its mean alone.
    """

    certificate: Certificate
    posterior: Tables

    @property
    def bound(self) -> float:
        """The upper bound on E_Q ||q - q*||, where the norm is the largest entry."""
        return self.posterior.largest * self.certificate.bound


def certify_model_free(
    transitions: Transitions,
    *,
    prior: tuple[ArrayLike, float] | None = None,
    delta: float = 0.05,
    draws: int = 100_000,
    seed: int = 0,
    searched: int = 1,
) -> ModelFreeResult:
    """Return action values, with a bound on their largest error.

    Without a prior they are the fixed point of the empirical Bellman operator, and that bound is the tighter.

    Args:
        transitions: The sample.
        prior: The table and the standard deviation of a Gaussian prior, fixed without the sample. The
            posterior is then the Gaussian with the least bound, between that table and the fixed point.
        delta: The probability that the bound is allowed to be wrong.
        draws: Of Monte Carlo, for a Gaussian posterior's residual.
        seed: Fixes those draws.
        searched: How many calls you could have picked this one from.
    """
    check_count(1, draws=draws)
    model, largest, budget = transitions.model, transitions.largest, Budget(delta, searched)
    numbers = transitions.n, model.rewards.size, transitions.amplification, transitions.discount
    fixed = model.optimal_table().clip(0, largest)

    def risk(tables: Real) -> float:
        return min(round_up(float(model.residual(tables).mean()) / largest), 1.0)

    if prior is None:
        ledger = budget.ledger(uniform := AnyTable(*numbers), 1, is_exact=True)
        certificate = Certificate(uniform, Terms(0.0), Risk(risk(fixed)), ledger, transitions.premises)
        return ModelFreeResult(certificate, Tables(fixed, 0.0, largest))

    centre, rule = _as_prior(*prior, fixed.shape, largest), ModelFree(*numbers)
    ledger = budget.ledger(rule, 1)

    def between(point: Real) -> Tables:
        mean = fixed + point[0] * (centre.mean - fixed)
        return Tables(mean, centre.scale * math.exp(point[1]), largest)

    def objective(point: Real) -> float:
        tables = between(point).draw(_TRAINING_DRAWS, generator(seed, "posterior"))
        return float(
            rule.bound(risk(tables), Terms(between(point).kl(centre)), ledger.log_delta(rule.events))
        )

    posterior = between(
        minimize(objective, [0, -3], method="Nelder-Mead", bounds=[(0, 1), (_NARROWEST, 0)]).x
    )
    source, counts = generator(seed, "risk"), np.diff([*range(0, draws, _DRAWS_AT_ONCE), draws])
    mean = float(np.average([risk(posterior.draw(count, source)) for count in counts], weights=counts))
    premises = (*transitions.premises, _UNSEEN)
    certificate = Certificate(rule, Terms(posterior.kl(centre)), Risk(mean, draws), ledger, premises)
    return ModelFreeResult(certificate, posterior)


def _as_prior(table: ArrayLike, sigma: float, shape: tuple[int, ...], largest: float) -> Tables:
    check_positive(sigma=sigma)
    mean = np.asarray(table, np.float64)
    if mean.shape not in ((), shape) or not np.isfinite(mean).all():
        raise ValueError(f"the prior's table must be one finite number or an array of them of shape {shape}")
    return Tables(np.broadcast_to(mean, shape), sigma, largest)

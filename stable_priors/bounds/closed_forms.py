"""Each rule as a function from checked numbers to a float.

`risk` is the empirical risk or an upper bound on it. Every bound holds for all posteriors at once with
probability 1 - delta, for m i.i.d. examples and a loss in [0, 1]. Its grade is `certified` if the numbers
given are proved, and `estimate` if one was measured. The paper's theorems are not capped at 1.
"""

import math
from collections.abc import Sequence

import numpy as np

from stable_priors.bounds import theorems
from stable_priors.bounds.arguments import FEWEST_EXAMPLES, checked
from stable_priors.bounds.numerics import check_count, check_non_negative, check_positive, check_unit
from stable_priors.bounds.radii import BoundedDifferences, OneStepVariance, Radius
from stable_priors.bounds.rules import Jackknife, MaxDivergence, Rule, StableCentre, Terms, Unseen
from stable_priors.bounds.theorems import Divergence


@checked
def maurer(risk: float, kl: float, m: int, delta: float) -> float:
    """Bound the true risk of a posterior whose prior has not seen the sample (Maurer 2004, Theorem 5).

    kl(risk || L) <= (KL + ln(2 sqrt(m) / delta)) / m
    """
    return _evaluate(Unseen((m,)), risk, kl, delta)


@checked
def cross_fit(risk: float, kls: Sequence[float], fold_sizes: Sequence[int], delta: float) -> float:
    """Bound the true risk of a posterior, given its KL to a prior built without each fold.

    kl(risk || L) <= sum_k [KL_k + ln(2 sqrt(m_k) / delta)] / m

    This also covers a posterior for each fold. For a single one, `jackknife` with no leak is tighter.
    """
    if not 0 < len(kls) == len(fold_sizes):
        raise ValueError(f"kls and fold_sizes need one entry a fold, got {len(kls)} and {len(fold_sizes)}")
    for kl, size in zip(kls, fold_sizes, strict=True):
        check_non_negative(kls=kl)
        check_count(FEWEST_EXAMPLES, fold_sizes=size)
    return _evaluate(Unseen(tuple(map(int, fold_sizes))), risk, math.fsum(kls), delta)


@checked
def jackknife(risk: float, kl: float, m: int, delta: float, *, folds: int, leak: float) -> float:
    """Bound the true risk under a prior that sees the sample only through one random release.

    kl(risk || L) <= (KL + leak + ln(2 sqrt(m)) + folds ln(1 / delta)) / m

    With no leak, and `kl` summed over the folds, it also bounds one posterior under cross-fitted priors.
    """
    if folds > m:
        raise ValueError(f"folds must be at most m = {m}, got {folds}")
    return _evaluate(Jackknife(m, folds, leak), risk, kl, delta)


@checked
def gaussian_stable(
    risk: float, kl: float, m: int, delta: float, *, sensitivity: float, distance: float, sigma: float
) -> float:
    """Bound the true risk under the prior N(w_S, sigma^2 I), where one example moves w_S by `sensitivity`.

    `distance` runs from the posterior's mean to w_S. All three are in the weights' own units.
    """
    return _stable(risk, kl, m, delta, sensitivity / sigma, distance / sigma, BoundedDifferences(m))


@checked
def gaussian_one_step(
    risk: float,
    kl: float,
    m: int,
    delta: float,
    *,
    sensitivity: float,
    distance: float,
    sigma: float,
    moment: float,
) -> float:
    """Like `gaussian_stable`, for one step of size a on gradients of norm at most C: sensitivity = 2aC / m.

    `moment` bounds the top eigenvalue of the sample's mean of g g' / C^2.
    """
    check_unit(moment=moment)
    return _stable(
        risk, kl, m, delta, sensitivity / sigma, distance / sigma, OneStepVariance(m, float(moment))
    )


@checked
def gaussian_shards(
    risk: float, kl: float, m: int, delta: float, *, shards: int, clip: float, distance: float, sigma: float
) -> float:
    """Like `gaussian_stable`, for the mean over disjoint shards of displacements cut to the norm `clip`."""
    check_count(1, shards=shards)
    check_non_negative(clip=clip)
    if shards > m:
        raise ValueError(f"shards must be at most m = {m}, got {shards}")
    radius = BoundedDifferences(int(shards), halved=True)
    return _stable(risk, kl, m, delta, 2 * float(clip) / radius.blocks / sigma, distance / sigma, radius)


@checked
def renyi_stable(risk: float, kl: float, m: int, delta: float, *, epsilon: float) -> float:
    """Bound the true risk under any prior with D_inf sensitivity epsilon."""
    return _evaluate(MaxDivergence(m, epsilon), risk, kl, delta)


@checked
def theorem1(
    risk: float,
    kl: float,
    m: int,
    delta: float,
    *,
    alpha: float,
    log_cover: float,
    divergence: Divergence = "max",
    log_hypotheses: float = math.inf,
    n: int | None = None,
) -> float:
    """Return risk + gap for priors that exp(log_cover) others cover to alpha, on any m + n examples."""
    return _evaluate(theorems.Theorem1(m, alpha, log_cover, divergence, log_hypotheses, n), risk, kl, delta)


@checked
def corollary1(
    risk: float,
    kl: float,
    m: int,
    delta: float,
    *,
    epsilon: float,
    divergence: Divergence = "max",
    log_hypotheses: float = math.inf,
    n: int | None = None,
) -> float:
    """Return risk + gap for a prior with sensitivity epsilon, in D_inf or in l1."""
    return _evaluate(theorems.corollary1(m, epsilon, divergence, log_hypotheses, n), risk, kl, delta)


@checked
def theorem2(risk: float, m: int, delta: float, *, transductive: float, n: int) -> float:
    """Return risk + gap for a member of a sample-dependent set of known transductive complexity."""
    return _evaluate(theorems.Theorem2(m, transductive, n), risk, 0.0, delta)


@checked
def theorem3(
    risk: float, m: int, delta: float, *, beta: float, diamond: float, rademacher: float = 0.5
) -> float:
    """Return risk + gap for a member of a beta-stable set of posteriors of known diamond complexity."""
    return _evaluate(theorems.Theorem3(m, beta, diamond, rademacher), risk, 0.0, delta)


@checked
def theorem4(
    risk: float,
    kl: float,
    m: int,
    delta: float,
    *,
    epsilon: float,
    log_eta: float,
    rademacher: float = 0.5,
    sharpened: bool = False,
) -> float:
    """Return risk + gap for a D_inf-stable prior with mass at least eta everywhere."""
    return _evaluate(theorems.Theorem4(m, epsilon, log_eta, rademacher, sharpened), risk, kl, delta)


@checked
def theorem5(risk: float, kl: float, m: int, delta: float, *, epsilon: float) -> float:
    """Return risk + gap for any prior with D_inf sensitivity epsilon."""
    return _evaluate(theorems.Theorem5(m, epsilon), risk, kl, delta)


@checked
def theorem6(
    risk: float, kl: float, m: int, delta: float, *, epsilon: float, log_prior_delta: float
) -> float:
    """Return risk + gap for a prior with approximate D_inf sensitivity epsilon."""
    check_positive(epsilon=epsilon)
    limit = theorems.log_prior_delta_limit(m, epsilon)
    if log_prior_delta > limit:
        raise ValueError(
            f"Theorem 6 needs log_prior_delta <= -16m + ln(epsilon / m^2) = {limit}, got {log_prior_delta}"
        )
    return _evaluate(theorems.Theorem6(m, epsilon, log_prior_delta), risk, kl, delta)


def _stable(risk: float, kl: float, m: int, delta: float, u: float, distance: float, radius: Radius) -> float:
    return _evaluate(StableCentre(m, u, radius), risk, kl, delta, distance)


def _evaluate(rule: Rule, risk: float, kl: float, delta: float, distance: float = 0.0) -> float:
    with np.errstate(all="ignore"):
        bound = float(rule.bound(risk, Terms(kl, distance), math.log(delta)))
    return math.inf if math.isnan(bound) else bound  # only an infinite argument gives NaN

"""Every theorem against the worst posterior, on a finite class whose true risks are known.

Examples are uniform on the rows of a table of 0-1 losses. For the priors on weights, one real weight w
picks hypothesis round(w). The worst posterior then follows the prior within each cell, so the search
over the finite class is a search over all posteriors on the line.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import laplace, norm

from stable_priors._runtime.devices import spread
from stable_priors._runtime.keys import generator
from stable_priors.bounds import gaussian_l1, gibbs_epsilon, lemma1, lemma4, lemma6, massart
from stable_priors.bounds.categorical import gibbs, normalise
from stable_priors.bounds.epsilon import theorem6_epsilon
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import CrossFitted, GapRule, MaxDivergence, Rule, Unseen
from stable_priors.bounds.theorems import (
    Theorem1,
    Theorem2,
    Theorem3,
    Theorem4,
    Theorem5,
    Theorem6,
    corollary1,
    log_prior_delta_limit,
)
from stable_priors.checks import classical
from stable_priors.checks.adversary import Posteriors, against_worst, as_printed, on_ball, tilted
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage, Role
from stable_priors.distributions.grid import grid_epsilon
from stable_priors.distributions.laplace import laplace_epsilon
from stable_priors.methods.finite import gibbs_rule

M = 10_000  # enough for every theorem to fall below 1
HYPOTHESES = 32
_ROWS = 1024
_LOG_H = math.log(HYPOTHESES)
_R = massart(M, _LOG_H)
_MU = 2.0  # for the statements about one ball
_SIGMA = 6.0  # of the priors on a weight, in cells
_B = _SIGMA / math.sqrt(2)  # the Laplace scale with that standard deviation

Case = tuple[str, Real, dict[str, Rule]]  # a prior's name, its log masses, and the statements that cover it


def check(plan: Plan) -> Iterator[Coverage | Comparison]:
    table = generator(plan.seed, "population").random((_ROWS, HYPOTHESES)) < np.linspace(0.1, 0.4, HYPOTHESES)
    fold_risks = spread(_fold_errors, plan.keys("population"), table, width=100) / (M // 2)
    risks = fold_risks.mean(1)
    for prior, log_priors, rules in (*_unstable(fold_risks), *_gibbs(risks), *_on_a_weight(risks)):
        posteriors = tilted(log_priors.reshape(plan.repeats, -1, HYPOTHESES), risks, table.mean(0), M)
        for statement, rule in rules.items():
            yield from _judge(statement, prior, rule, posteriors, plan.delta)
    yield from classical.single_hypotheses(risks, table.mean(0), M, plan.delta)
    yield _hidden_violation()


def _judge(
    statement: str, prior: str, rule: Rule, posteriors: Posteriors, delta: float
) -> Iterator[Coverage]:
    """Check the rule and, where the paper prints it as O(.), that form too."""
    forms: list[tuple[Role, Rule]] = [("certified", rule)]
    if isinstance(rule, GapRule) and rule.printed_terms(0.0, 0.0) and not getattr(rule, "sharpened", False):
        forms.append(("order", as_printed(rule)))
    for role, form in forms:
        covered = on_ball(form, _MU) if isinstance(rule, Theorem2 | Theorem3) else form
        yield against_worst(statement, prior, covered, posteriors, delta, role)


def _unstable(fold_risks: Real) -> Iterator[Case]:
    """Priors that ignore the sample, ignore one fold, or jump to the best hypothesis."""
    risks = fold_risks.mean(1)
    yield "uniform prior", gibbs(risks, 0.0), {"Maurer": Unseen((M,)), **classical.rules(M)}
    halves = M // 2, M // 2
    yield (
        "Gibbs on the other fold",
        gibbs(fold_risks[:, ::-1], 30.0),
        {"cross-fit": Unseen(halves), "cross-fit, one posterior": CrossFitted(halves)},
    )
    # There are only |H| such priors, so they are their own cover at scale 0.
    best = np.eye(HYPOTHESES)[risks.argmin(1)]
    yield (
        "half on the minimiser",
        np.log(best / 2 + 1 / (2 * HYPOTHESES)),
        {
            "Theorem 1, D_inf": Theorem1(M, 0.0, _LOG_H),
            "Theorem 1, l1": Theorem1(M, 0.0, _LOG_H, "l1", _LOG_H),
            "Theorem 2": Theorem2(M, lemma1(_MU, M, 2 * M, 0.0, _LOG_H), 2 * M),
        },
    )


def _gibbs(risks: Real) -> Iterator[Case]:
    yield "Gibbs, g = 3", gibbs(risks, 3.0), {"Corollary 1, D_inf": corollary1(M, gibbs_epsilon(3.0, M))}
    theorem4 = gibbs_rule("theorem4", M, 30.0, HYPOTHESES)
    assert isinstance(theorem4, Theorem4)
    epsilon, log_eta = theorem4.epsilon, theorem4.log_eta
    yield (
        "Gibbs, g = 30",
        gibbs(risks, 30.0),
        {
            "max-divergence": gibbs_rule("max-divergence", M, 30.0, HYPOTHESES),
            "Theorem 3": Theorem3(M, lemma6(_MU, epsilon), lemma4(_MU, M, epsilon, log_eta), _R),
            "Theorem 4": theorem4,
            "Theorem 4, sharpened": replace(theorem4, sharpened=True),
            "Theorem 5": gibbs_rule("theorem5", M, 30.0, HYPOTHESES),
        },
    )


def _on_a_weight(risks: Real) -> Iterator[Case]:
    """Priors whose centre steps towards the better of two hypotheses, with sensitivity u sigma."""
    cells = np.arange(HYPOTHESES)
    borders = np.concatenate([[-np.inf], cells[1:] - 0.5, [np.inf]])

    def centre(u: float) -> Real:
        return (HYPOTHESES / 2 + u * _SIGMA * M / 2 * (risks[:, 15:16] - risks[:, 17:18])).clip(0, cells[-1])

    u, epsilon = 4e-5, theorem6_epsilon(4e-5, M)
    yield (
        "Gaussian weight",
        np.log(np.diff(norm.cdf(borders, centre(u), _SIGMA))),
        {
            "Corollary 1, l1": corollary1(M, gaussian_l1(u, 1.0), "l1", _LOG_H),
            "Theorem 6": Theorem6(M, epsilon, log_prior_delta_limit(M, epsilon), _R),
        },
    )
    u, epsilon = 0.01, laplace_epsilon(0.01, 1)
    yield (
        "Laplace weight",
        np.log(np.diff(laplace.cdf(borders, centre(u), _B))),
        {
            "max-divergence": MaxDivergence(M, epsilon),
            "Theorem 5": Theorem5(M, epsilon, _R),
        },
    )
    u, epsilon = 0.002, grid_epsilon(0.002, 1)
    yield (
        "weight on a grid",
        normalise(-np.abs(cells - centre(u)) / _B),
        {
            "max-divergence": MaxDivergence(M, epsilon),
            "Theorem 4": Theorem4(M, epsilon, -_LOG_H - cells[-1] / _B, _R),
        },
    )


def _hidden_violation() -> Comparison:
    """A planted violation of Maurer's bound that no posterior proportional to P exp(t gap) shows."""
    risks, true_risks, m = np.array([[0.01, 0.45, 0.0]]), np.array([0.035, 0.5, 0.001]), 1000
    posteriors = tilted(gibbs(risks, 0.0)[:, None], risks, true_risks, m)
    found = against_worst("", "", Unseen((m,)), posteriors, 0.05)
    return Comparison(
        "Maurer, planted violation", "three hypotheses", found.bound, found.true_risk, role="control"
    )


def _fold_errors(key: jax.Array, table: jax.Array) -> jax.Array:
    """Draw a sample, and count each hypothesis's errors on each half of it."""
    rows = jax.random.randint(key, (2, M // 2), 0, _ROWS)
    counts = jax.vmap(lambda half: jnp.bincount(half, length=_ROWS))(rows)
    return counts @ table.astype(counts.dtype)

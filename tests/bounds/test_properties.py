import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from stable_priors import bounds
from stable_priors.bounds.radii import BoundedDifferences, OneStepVariance
from stable_priors.bounds.rules import (
    CrossFitted,
    Jackknife,
    KlRule,
    MaxDivergence,
    StableCentre,
    Terms,
    Unseen,
)
from stable_priors.bounds.theorems import Theorem1, Theorem3, Theorem4, Theorem5, Theorem6
from tests.bounds.cases import arguments


@pytest.mark.parametrize("seed", range(4, 12))
def test_special_cases_agree(seed):
    given = arguments("maurer", seed)
    risk, kl, m, delta = given.values()
    assert bounds.cross_fit(risk, [kl], [m], delta) == bounds.maurer(**given)
    halved = pytest.approx(bounds.maurer(risk, kl, m, delta / 2), rel=1e-12)
    assert bounds.renyi_stable(**given, epsilon=0) == halved
    assert bounds.gaussian_stable(**given, sensitivity=0, distance=3, sigma=1) == halved


def test_a_gaussian_bound_does_not_depend_on_the_weights_units():
    first, second = (
        bounds.gaussian_stable(0.1, 50, 1000, 0.05, sensitivity=0.1 * unit, distance=9 * unit, sigma=unit)
        for unit in (1, 1e-6)
    )
    assert first == pytest.approx(second, rel=1e-12)


def test_float32_arguments_are_widened():
    risk, kl = np.float32(0.1), jnp.float32(12.3)
    assert bounds.theorem5(risk, kl, 1000, 0.05, epsilon=risk) == bounds.theorem5(
        float(risk), float(kl), 1000, 0.05, epsilon=float(risk)
    )


M = 50_000
RULES = {
    "unseen": lambda u: Unseen((M // 2, M // 2)),
    "cross-fit": lambda u: CrossFitted((M // 2, M // 2)),
    "jackknife": lambda u: Jackknife(M, 8, 1e5 * u, 20),
    "stable centre": lambda u: StableCentre(M, u, BoundedDifferences(M)),
    "one step": lambda u: StableCentre(M, u, OneStepVariance(M, 10 * u)),
    "max-divergence": lambda u: MaxDivergence(M, u),
    "theorem 1": lambda u: Theorem1(M, u * M, 2.0),
    "theorem 4": lambda u: Theorem4(M, u, -300.0),
    "theorem 4, sharpened": lambda u: Theorem4(M, 1e-3, -300.0, sharpened=True),
    "theorem 5": lambda u: Theorem5(M, u),
    "theorem 6": lambda u: Theorem6(M, u, -17.0 * M),
}


@pytest.mark.parametrize("name", RULES)
def test_traced_rules_follow_the_numpy_ones(name):
    def evaluate(method, risk, kl, u):
        return getattr(RULES[name](u), method)(risk, Terms(kl, 20.0), math.log(0.05))

    point = (0.1, 400.0, 1e-3)
    traced = jax.jit(lambda *a: (evaluate("bound", *a), jax.grad(evaluate, argnums=2)("penalty", *a)))
    bound, slope = traced(*point)
    assert bound == pytest.approx(evaluate("bound", *point), rel=1e-3)
    # Descent on risk + penalty trades the two as the bound does, up to the grid of Catoni's rates.
    by_risk, by_kl = (
        (evaluate("bound", *(np.array(point) + step)) - evaluate("bound", *point)) / step.sum()
        for step in (np.array([1e-6, 0, 0]), np.array([0, 1e-3, 0]))
    )
    assert slope == pytest.approx(by_kl / by_risk, rel=0.07 if isinstance(RULES[name](0.1), KlRule) else 1e-3)


def test_printed_forms_term_by_term():
    m, eps, d, r, delta = 10_000, 0.01, 5.0, 0.02, 0.05
    log_ratio = math.log(d / delta)
    assert Theorem4(m, eps, -7.0, r).printed_terms(d, math.log(delta)) == pytest.approx(
        {
            "kl": math.sqrt(d / m + eps**2 + eps * math.sqrt((math.log(m) + 7) / m)),
            "stability": (1 + eps * r * m) * math.sqrt(log_ratio / m),
            "tail": eps * math.log(m * d / delta),
        }
    )
    assert Theorem6(m, eps, -20.0, r).printed_terms(d, math.log(delta)) == pytest.approx(
        {
            "kl": math.sqrt(d / m + eps**2 + eps / 100),
            "rademacher": (eps**2 * r) ** (1 / 3),
            "epsilon": eps**0.8,
            "prior_delta": math.exp(-10) / eps**1.5,
            "stability": (eps * r + eps * math.sqrt(math.log(m**1.5 * d / delta) / m) + 1 / m)
            * math.sqrt(m * log_ratio),
        }
    )
    assert Theorem1(m, m * eps).printed_terms(d, math.log(delta)) == pytest.approx(
        {"kl": math.sqrt(d / m + eps + log_ratio / m)}
    )


def test_theorem3_can_fall_with_delta_but_only_where_theorem4_is_vacuous():
    """Lemma 3 needs a bound that grows with 1 / delta. Theorem 3's does from m = 27 on."""

    def grows(m):
        gaps = Theorem3(m, 0.0, 0.0).bound(0.0, Terms(0.0), np.linspace(-1e-3, -12, 4000))
        return (np.diff(gaps) >= 0).all()

    assert not grows(8)
    assert all(map(grows, (27, 72, 1000)))
    assert all(bounds.theorem4(0, 0, m, 0.999, epsilon=0, log_eta=0, rademacher=0) > 1 for m in range(8, 73))


def test_two_forms_that_miss_the_papers_rate():
    """At epsilon = 1 / sqrt(m), printed Theorem 5 falls as m^-2/5, and Theorem 4 for Gibbs as m^-3/8."""

    def slope(gap):
        return math.log(gap(1e60) / gap(1e50)) / math.log(1e10)

    assert slope(lambda m: Theorem5(m, m**-0.5).penalty(0, Terms(2.0), -3)) == pytest.approx(-0.5)
    printed = slope(lambda m: sum(Theorem5(m, m**-0.5, m**-0.5).printed_terms(2.0, -3).values()))
    assert printed == pytest.approx(-2 / 5, abs=1e-3)
    gibbs = slope(lambda m: Theorem4(m, m**-0.5, -(m**0.5) / 2, m**-0.5).penalty(0, Terms(2.0), -3))
    assert gibbs == pytest.approx(-3 / 8, abs=1e-3)


def test_bounds_and_certificates_need_no_jax():
    code = "import sys, stable_priors.methods.finite, stable_priors.bounds.rademacher"
    code += "; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

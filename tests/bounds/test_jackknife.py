import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from stable_priors import bounds
from stable_priors.bounds.rules import Jackknife, Terms
from stable_priors.bounds.table import rule_of
from stable_priors.certificate import Budget
from tests.bounds import oracles

LOG_DELTA = math.log(0.05)


def test_a_memorising_step_is_covered_and_a_third_of_its_leak_is_not():
    """One noisy step on random labels has the true risk 1/2."""
    folds, mu, m, delta = 8, 0.5, 10_000, 0.025
    risk, leak = norm.cdf(-mu), m * mu**2 * folds / (2 * (folds - 1))
    whole, third = (bounds.jackknife(risk, 0, m, delta, folds=folds, leak=one) for one in (leak, leak / 3))
    assert 0 <= whole - oracles.exact(oracles.jackknife, risk, 0, m, delta, folds, leak) < 1e-12
    assert (leak, whole, third) == pytest.approx((1429, 0.576, 0.465), rel=2e-3)


def test_a_choice_of_release_costs_f_times_a_choice_of_prior():
    def complexity(mixed, candidates):
        rule = Jackknife(1000, 8, 30.0, mixed)
        return rule.complexity(Terms(5.0), Budget(0.05).ledger(rule, candidates, True).log_delta(rule.events))

    assert complexity(1, 1) == pytest.approx(35 + math.log(2 * math.sqrt(1000)) - 8 * LOG_DELTA)
    assert complexity(7, 21) - complexity(1, 1) == pytest.approx(math.log(7) + 8 * math.log(3))


@pytest.mark.parametrize("mixed", [21, 10**6])
def test_a_mixture_that_the_ledger_cannot_have_paid_for_is_charged_on_top(mixed):
    plain, more = (Jackknife(1000, 8, 30.0, one).complexity(Terms(5.0), LOG_DELTA) for one in (1, mixed))
    assert more == pytest.approx(plain + math.log(mixed))


@pytest.mark.parametrize("leak", [math.inf, -math.inf, math.nan])
def test_a_leak_that_is_not_finite_gives_the_bound_1(leak):
    def bound(leak):
        return Jackknife(1000, 8, leak).bound(0.1, Terms(0.0), LOG_DELTA)

    stored = rule_of(json.loads(json.dumps(Jackknife(1000, 8, leak).described())))
    assert stored == Jackknife(1000, 8, math.inf)
    assert bound(leak) == bound(stored.leak) == jax.jit(bound)(leak) == 1


@pytest.mark.parametrize(("leak", "paid"), [(np.float32(30), 30.0), (jnp.float32(30), 30.0), (-5.0, 0.0)])
def test_a_leak_is_paid_in_float64_and_is_never_a_refund(leak, paid):
    given, plain = Jackknife(1000, 8, leak), Jackknife(1000, 8, paid)
    assert float(given.bound(0.1, Terms(5.0), LOG_DELTA)) == plain.bound(0.1, Terms(5.0), LOG_DELTA)
    assert rule_of(json.loads(json.dumps(given.described()))) == plain


def test_a_traced_leak_has_a_gradient():
    assert jax.grad(lambda leak: Jackknife(1000, 8, leak).complexity(Terms(5.0), LOG_DELTA))(30.0) == 1


@pytest.mark.parametrize(
    "bad", [{"folds": 1}, {"folds": 2.5}, {"folds": 101}, {"leak": -1}, {"leak": math.nan}]
)
def test_bad_numbers_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must"):
        bounds.jackknife(0.1, 0, 100, 0.05, **{"folds": 4, "leak": 1} | bad)

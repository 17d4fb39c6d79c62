import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from stable_priors import bounds
from stable_priors.bounds.rules import CrossFitted, Jackknife, Terms, Unseen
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


@pytest.mark.parametrize("sizes", [(8, 8), (334, 333, 333)])
def test_the_cross_fit_rule_is_the_jackknife_with_no_leak_and_beats_the_sum_over_folds(sizes):
    new, old = (rule(sizes).bound(0.1, Terms(5.0), LOG_DELTA) for rule in (CrossFitted, Unseen))
    assert new == bounds.jackknife(0.1, 5, sum(sizes), 0.05, folds=len(sizes), leak=0) < old


def normalised(masses):
    """Along the last axis. A row of zeros stays so."""
    return masses / np.maximum(masses.sum(-1, keepdims=True), 1e-300)


@pytest.mark.parametrize("folds", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_the_moment_lemma_holds_against_best_responses_and_is_nearly_tight(folds, seed):
    """Arrays are indexed [fold 1, ..., fold F, u]. Each fold is uniform on three values, and E G = 1."""
    random, samples, shape = np.random.default_rng(seed), tuple(range(folds)), (3,) * folds + (5,)

    def sparse(shape):
        return random.random(shape) * (random.random(shape) < 0.9)

    p = [normalised(sparse((*shape[:k], 1, *shape[k + 1 :]))) for k in samples]
    for _ in range(100):
        g = math.prod(p) ** (1 / (folds - 1))
        g /= np.maximum(g.mean(samples, keepdims=True), 1e-300)
        for k in samples:
            rest = (g * math.prod(p[:k] + p[k + 1 :])) ** (1 / folds)
            p[k] = normalised(rest.mean(k, keepdims=True) ** (folds / (folds - 1)))

    def moment(q):
        with np.errstate(all="ignore"):
            leak = sum(np.log(q / one) for one in p)
            return np.where(q > 0, q * (g * np.exp(-leak)) ** (1 / folds), 0).sum(-1).mean()

    assert 0.95 < moment(normalised(random.random(shape))) <= 1 + 1e-12
    assert moment(normalised(sparse(shape))) <= 1 + 1e-12


class TestAMemorisedSample:
    """All samples of four examples from 16 values, one to a fold. The release is the sample itself.

    The predictor errs on every value that it has not seen.
    """

    samples = np.sort(np.indices((16,) * 4).reshape(4, -1), axis=0)
    excess = -4 * np.log((1 + (np.diff(samples, axis=0) > 0).sum(0)) / 16)  # m kl(0 || L)
    is_guessed = samples.sum(0) % 16 == 0  # by neighbours who bet that the examples add up to 0
    maurer = 2 * math.sqrt(4)  # his constant holds at m = 4 too, where the exact moment is 3.22

    def leak(self, bet):
        """Each neighbour puts `bet` on its guess of the missing example, and spreads the rest evenly."""
        with np.errstate(divide="ignore"):
            return -4 * np.log(bet * self.is_guessed + (1 - bet) / 16)

    def moment(self, leak, power):
        return np.exp((self.excess - leak) * power).mean() ** (1 / power)

    def failures(self, leak, log_delta):
        leaks, which = np.unique(leak, return_inverse=True)
        allowed = np.array([Jackknife(4, 4, one).complexity(Terms(0.0), log_delta) for one in leaks])
        return np.mean(self.excess > allowed[which])

    @pytest.mark.parametrize("bet", [0, 0.5, 1])
    def test_the_moment_and_the_rule_hold(self, bet):
        assert self.moment(self.leak(bet), 1 / 4) <= self.maurer
        for delta in (0.001, 0.05, 0.5, 0.99):
            assert self.failures(self.leak(bet), math.log(delta)) <= delta

    def test_charging_delta_once_fails(self):
        assert self.moment(self.leak(1), 1) > self.maurer
        assert self.failures(self.leak(1), LOG_DELTA / 4) == 1 / 16 > 0.05

    def test_charging_a_quarter_of_the_leak_fails(self):
        assert self.moment(self.leak(0) / 4, 1 / 4) > self.maurer
        assert self.failures(self.leak(0) / 4, math.log(0.8)) == 1


def test_a_steps_log_ratios_add_up_to_its_leak_whatever_the_noise():
    random, folds, sigma = np.random.default_rng(0), 5, 0.3
    g, a = random.normal(size=(folds, 4)), random.normal(size=(4, 3))
    neighbours = (g.sum(0) - g) / (folds - 1) @ a
    y = (centre := neighbours.mean(0)) + sigma * random.normal(size=3)
    ratios = norm.logpdf(y, centre, sigma) - norm.logpdf(y, neighbours, sigma)
    assert ratios.sum() == pytest.approx(
        (((g - g.mean(0)) @ a) ** 2).sum() / (2 * (sigma * (folds - 1)) ** 2)
    )

"""The tabular bounds, against the formulas written out, published values and naive loops."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import entropy, norm

import stable_priors as sp
from stable_priors.checks import processes

rl = sp.reinforcement
CHAIN = processes.chain()
SAMPLE = processes.transitions(CHAIN, 10_000, np.random.default_rng(0))
LOG = processes.bandit_log(20_000, np.random.default_rng(0))


def iterated(process, choose):
    """Value iteration, where `choose` turns action values into state values."""
    table = np.zeros(process.rewards.shape)
    for _ in range(200):
        table = process.rewards + process.discount * process.probabilities @ choose(table)
    return table


def test_dynamic_programming_agrees_with_value_iteration():
    published = [1.1395, 1.1831, 1.5638, 2.1476, 2.9647, 4.0954]
    np.testing.assert_allclose(CHAIN.values(processes.UPWARD), published, atol=5e-5)
    np.testing.assert_allclose(CHAIN.optimal_table(), iterated(CHAIN, lambda table: table.max(1)))


@pytest.mark.parametrize(("sampled", "action", "b", "means"), [(False, None, 20, 6), (True, 0, 25, 7)])
def test_the_model_based_bound_is_its_formula(sampled, action, b, means):
    sample = rl.Transitions(SAMPLE.counts, SAMPLE.rewards, 0.8, sampled)
    prior = np.arange(1, 65) / (32 * 65)
    result = rl.certify_model_based(sample, start=2, action=action, prior=prior, searched=3)
    tables = [iterated(sample.model, lambda q, one=one: q[range(6), one]) for one in result.policies]
    first = [one[2] if action is None else action for one in result.policies]
    values = np.array([table[2, taken] for table, taken in zip(tables, first, strict=True)])

    def radius(posterior):
        return b * math.sqrt((entropy(posterior, prior) + math.log(2 * means * 100 * 3 / 0.05)) / 20_000)

    assert result.radius == pytest.approx(radius(result.posterior))
    assert result.bound == pytest.approx(result.posterior @ values - result.radius)
    assert all(result.bound >= other @ values - radius(other) for other in [prior, *np.eye(64)])
    assert result.certificate.grade == "certified"


def test_mean_observed_rewards_keep_the_bound_by_default():
    rewards = np.random.default_rng(0).binomial(100, 0.5, (1, 200)) / 100
    sample = rl.Transitions(np.full((1, 200, 1), 100), rewards, 0.1)
    assert rl.certify_model_based(sample).bound < 0.5 / 0.9


def test_one_policy_of_64_has_the_known_radius():
    result = rl.certify_model_based(SAMPLE, policies=[processes.UPWARD], searched=64)
    assert result.radius == pytest.approx(0.5338, abs=1e-4)


def test_any_table_has_hoeffdings_radius():
    result = rl.certify_model_free(SAMPLE)
    assert result.bound == pytest.approx(20 * math.sqrt(math.log(24 / 0.05) / 20_000))
    np.testing.assert_allclose(result.posterior.draw(1)[0], iterated(SAMPLE.model, lambda q: q.max(1)))


def test_the_model_free_bound_is_its_formula_for_the_tables_that_are_handed_over():
    result = rl.certify_model_free(SAMPLE, prior=(2.5, 2.5), draws=20_000)
    posterior, certificate, model = result.posterior, result.certificate, SAMPLE.model
    tables = posterior.draw(4000, np.random.default_rng(1))
    backed_up = [model.rewards + 0.8 * model.probabilities @ table.max(1) for table in tables]
    residual = np.abs(tables - backed_up).max((1, 2)).mean()
    squares = (posterior.mean - 2.5) ** 2 + posterior.scale**2
    kl = np.sum(squares / 12.5 - norm(0, posterior.scale).entropy() - norm(0, 2.5).logpdf(0))
    assert certificate.terms.kl == pytest.approx(kl)
    assert 5 * certificate.risk.mean == pytest.approx(residual, rel=0.03)
    assert certificate.risk_bound > certificate.risk.mean
    last = 20 * math.sqrt((kl + math.log(2 * 12 * 100 / 0.045)) / 20_000)
    assert result.bound == pytest.approx(25 * certificate.risk_bound + last)
    assert result.bound < 1.4


def test_the_bandit_bound_is_its_formula_and_pays_for_its_caps():
    contexts, actions, rewards, propensities = LOG
    log = contexts, actions, 10 * rewards - 3, propensities
    result = rl.certify_bandit(*log, shape=(21, 5), cap=[1, 5, 9], limits=(-3, 7))
    risk = 1 - np.mean(rewards * result.policy[contexts, actions] * min(5, result.cap) / result.cap)
    budget = (
        entropy(result.policy.T, np.full((5, 1), 0.2)).sum() + math.log(6 * 20_000**0.5 / 0.05)
    ) / 20_000
    limit = brentq(lambda p: rel_entr(risk, p) + rel_entr(1 - risk, 1 - p) - budget, risk, 1 - 1e-9)
    assert result.cap == 5
    assert result.bound == pytest.approx(10 * 5 * (1 - limit) - 3)
    assert 3.6 < result.bound < 5
    np.testing.assert_allclose(result.policy[20], 0.2)  # a context that never occurred


def test_a_log_that_refutes_its_propensities_is_refused():
    contexts, actions, rewards, propensities = LOG
    with pytest.raises(ValueError, match="refutes its propensities"):  # though the bound would be below 1
        rl.certify_bandit(contexts, actions, rewards / 10, propensities / 4, shape=(20, 5), cap=20)


def test_no_bound_is_above_the_upper_limit():
    """The mean ratio is 1.15, which is too little to refute the propensities at 1e-6, but not at delta."""
    log = np.zeros(1000), np.arange(1000) % 2, np.ones(1000), np.full(1000, 0.5 / 1.15)
    with pytest.raises(ValueError, match="refutes its propensities"):
        rl.certify_bandit(*log, shape=(1, 2), cap=2.3)


def test_a_low_cap_lowers_the_bound_and_estimated_propensities_its_grade():
    result = rl.certify_bandit(*LOG, shape=(20, 5), cap=1, estimated=True)
    assert result.bound < 0.8 / 5
    assert result.certificate.grade == "estimate"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.Transitions(SAMPLE.counts + np.eye(6)[:, :2, None], SAMPLE.rewards, 0.8), "same number"),
        (lambda: rl.Transitions(np.ones((6, 2, 6)), SAMPLE.rewards, 0.8), "at least 8"),
        (lambda: rl.Transitions(CHAIN.probabilities, SAMPLE.rewards, 0.8), "whole numbers"),
        (lambda: rl.Transitions(SAMPLE.counts, 2 * SAMPLE.rewards, 0.8), "rewards must"),
        (lambda: rl.Transitions(SAMPLE.counts, SAMPLE.rewards.T, 0.8), "do not fit"),
        (lambda: rl.Transitions(SAMPLE.counts, SAMPLE.rewards, 1), "discount"),
        (lambda: rl.certify_model_based(SAMPLE, start=-1), "start and action"),
        (lambda: rl.certify_model_based(SAMPLE, policies=[[-1] * 6]), "each row of policies"),
        (lambda: rl.certify_model_based(SAMPLE, prior=np.ones(64)), "add up to 1"),
        (lambda: rl.certify_model_based(rl.Transitions(np.ones((70, 2, 70)), np.ones((70, 2)), 0.5)), "many"),
        (lambda: rl.certify_model_free(SAMPLE, prior=(np.zeros(6), 1)), "prior's table"),
        (lambda: rl.certify_model_free(SAMPLE, prior=(0, 0)), "sigma"),
        (lambda: rl.certify_bandit(*LOG, shape=(19, 5), cap=5), "contexts"),
        (lambda: rl.certify_bandit(*LOG, shape=(20, 5), cap=0), "cap"),
        (lambda: rl.certify_bandit(*LOG, shape=(20, 5), cap=5, limits=(0.5, 1)), "none is below"),
        (lambda: rl.certify_bandit(*LOG[:3], 0 * LOG[3], shape=(20, 5), cap=5), "propensities"),
        (lambda: rl.certify_bandit(*LOG[:3], 0.2, shape=(20, 5), cap=5), "one number of each kind"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""Returns and values through the public stages, against closed forms and naive loops."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

import stable_priors as sp
from stable_priors.checks import Plan, processes, reinforcement, run_checks
from stable_priors.checks.policies import Agree, linear, starting_at, table
from stable_priors.distributions.point import Point

rl = sp.reinforcement
SOURCE = np.random.default_rng(0)
WEIGHTS = SOURCE.normal(size=(3, 2))
EPISODES = {
    "observations": SOURCE.normal(size=(12, 4, 3)),
    "actions": SOURCE.integers(2, size=(12, 4)),
    "returns": SOURCE.uniform(-1, 4, 12),
    "propensities": SOURCE.uniform(0.3, 0.7, (12, 4)),
    "cap": 1.5,
    "limits": (-1, 3),
}


class Walk:
    """Each step pays 1, and action 0 ends the episode. What follows the end is nonsense."""

    def reset(self, key, scenario):
        return jnp.ones(1), jnp.bool_(False)

    def step(self, key, ended, action, scenario):
        observation = jnp.where(action == 0, jnp.nan, jnp.ones(1))
        return observation, ended | (action == 0), jnp.where(ended, jnp.nan, 1), False, action == 0


@dataclass
class Returning:
    """Its `reset` gives `first`, and its `step` gives floats, and then `rest` after the reward."""

    first: Any
    rest: tuple

    def reset(self, key, scenario):
        return jnp.full(1, self.first), None

    def step(self, key, state, action, scenario):
        return jnp.full(1, 0.5, jnp.float32), None, 1.0, *self.rest


class Info(NamedTuple):
    time: int


def returning(*rest, first=0.0):
    return rl.episodes(linear, Returning(first, rest), 8, horizon=2, limits=(0, 2), **starting_at([[0, 0]]))


def losses(problem):
    task = problem.task
    return jax.jit(jax.vmap(lambda x, y: task.certified_loss(task.apply(task.initial, x), y)))(
        *problem.sample
    )


def walks(count, limits=(0, 2)):
    options = {"horizon": 3, "discount": 0.5, "limits": limits}
    return rl.episodes(linear, Walk(), count, **options, **starting_at([[0, 1]]))


def test_statements_hold_and_controls_are_caught(monkeypatch):
    monkeypatch.delitem(reinforcement.NOISE, "episodes")  # it is slow to compile, and "logged" has its priors
    report = run_checks(Plan(repeats=100, pipeline_repeats=4), ["reinforcement"])
    assert report.failures == []
    assert [finding.verdict for finding in report.findings["reinforcement"]].count("caught") == 7


def test_an_episodes_return_and_its_gradient_have_the_right_means():
    problem, p = walks(20_000), expit(1)
    task = problem.task
    mean = jax.jit(jax.value_and_grad(lambda w, x: jax.vmap(task.apply, (None, 0))(w, x).mean()))
    value, slope = mean(task.initial, problem.sample.x)
    assert value == pytest.approx((1 + p / 2 + p**2 / 4) / 2, abs=0.004)
    np.testing.assert_allclose(slope["weights"], np.array([[-1, 1]]) * (1 + p) * p * (1 - p) / 4, rtol=0.05)


def test_episodes_refuse_a_proved_prior():
    problem = walks(8)
    with pytest.raises(ValueError, match="use a shards or cross-fit prior"):
        sp.priors.proved(problem.task, problem.sample, steps=1, learning_rate=1.0, sigma=1.0)


def test_the_policy_that_is_handed_over_holds_its_weights_for_one_episode():
    problem = rl.episodes(linear, Agree(), 8, horizon=2, limits=(0.5, 1), **starting_at([[0, 0]]))
    prior = sp.priors.data_free(problem.task, problem.sample, sigma=1e4)
    wide = sp.Gaussian(problem.task.initial, {"weights": np.float32(1e4)})
    policy = rl.Policy(problem.network, wide, problem.actions)
    played = [[act([1.0]) for _ in range(3)] for act in (policy.episode() for _ in range(40))]
    assert np.mean(np.ptp(played, axis=1)) < 0.2
    assert len(np.unique(played)) == 2
    with pytest.raises(ValueError, match="takes examples of shape"):
        policy.episode(0)(np.ones((5, 1)))

    policy = replace(policy, posterior=Point({"weights": np.float32([[0, 1]])}))
    act = policy.episode(0)
    assert np.mean([act([1.0]) for _ in range(400)]) == pytest.approx(expit(1), abs=0.07)
    with pytest.raises(ValueError, match=r"none is below 0\.5"):
        problem.assess(prior, replace(wide, scale={"weights": np.float32(0.1)}), draws=8)


@pytest.mark.parametrize("noise", [None, 0.8])
def test_a_logged_episodes_loss_caps_the_product_of_its_ratios(noise):
    lengths = np.arange(12) % 4 + 1
    log = EPISODES | ({"actions": EPISODES["observations"] @ WEIGHTS + 0.2} if noise else {})
    padded = np.where(np.arange(4) < lengths[:, None], log["propensities"] / (2 if noise else 1), np.nan)
    log |= {"propensities": padded, "lengths": lengths, "noise": noise}
    expected = []
    for row, length in enumerate(lengths):
        ratio = 1
        for step in range(length):
            outputs, action = log["observations"][row, step] @ WEIGHTS, log["actions"][row, step]
            chance = norm.pdf(action, outputs, noise).prod() if noise else softmax(outputs)[action]
            ratio *= chance / padded[row, step]
        expected.append(1 - min((log["returns"][row] + 1) / 4, 1) * min(ratio, 1.5) / 1.5)
    np.testing.assert_allclose(losses(rl.logged(linear, **log, **starting_at(WEIGHTS))), expected, atol=1e-5)


def test_a_flax_policy_is_trained_and_earns_its_bound():
    contexts, actions = SOURCE.choice([-1.0, 1.0], (1000, 1)), SOURCE.integers(2, size=1000)
    rewards = 10.0 * (actions == (contexts[:, 0] > 0)) - 5
    problem = rl.logged(nn.Dense(2), contexts, actions, rewards, np.full(1000, 0.5), cap=2, limits=(-5, 5))
    prior = sp.priors.data_free(problem.task, problem.sample, sigma=1.0)
    result = problem.assess(*problem.train(prior, 150), draws=20_000)
    earned = np.mean(
        [10 * (result.policy.episode(i)(x) == (x[0] > 0)) - 5 for i, x in enumerate(contexts[:200])]
    )
    assert 2 < result.bound < earned
    assert result.certificate.grade == "certified"


def test_a_log_that_refutes_its_propensities_for_the_certified_policy_is_refused():
    """Action 0 is taken 9 times in 10. The initial policy's mean ratio is 1, and the posterior's is 1.8."""
    log = np.ones((1000, 1)), np.arange(1000) % 10 == 0, np.full(1000, 0.3), np.full(1000, 0.5)
    problem = rl.logged(linear, *log, cap=2, **starting_at([[0, 0]]))
    prior = sp.priors.data_free(problem.task, problem.sample, sigma=2.0)
    posterior = sp.Gaussian({"weights": np.float32([[4, -4]])}, {"weights": np.float32(1)})
    with pytest.raises(ValueError, match="refutes its propensities"):
        problem.assess(prior, posterior, draws=2000)


def test_real_actions_must_be_logged_before_clipping():
    actions = np.random.default_rng(0).normal(size=(12, 4, 2))
    assert "unclipped-actions" in {one.id for one in logged(actions=actions, noise=1).task.premises}
    for low, high in ((-0.5, np.inf), (-np.inf, 0.5)):
        with pytest.raises(ValueError, match=r"coordinate 1 .* before any clipping"):
            logged(actions=actions.clip([-np.inf, low], [np.inf, high]), noise=1)


def test_a_policy_on_integers_does_not_truncate_floats():
    problem = logged(observations=np.ones((12, 4, 3), int))
    act = rl.Policy(problem.network, Point(problem.task.initial), problem.actions).episode(0)
    assert act([1, 0, 1]) in (0, 1)
    with pytest.raises(ValueError, match="would truncate"):
        act([0.5, 0.5, 0.5])


def test_estimated_propensities_are_only_measured():
    problem = rl.logged(linear, **EPISODES, estimated=True, **starting_at(WEIGHTS))
    assert [one.id for one in problem.task.premises if one.status == "measured"] == ["propensities"]


def test_the_temporal_difference_clips_both_values_and_stops_at_an_end():
    first, last, ended = np.arange(9) % 3, np.arange(9) // 3, np.arange(9) % 2 == 0
    bootstrap, values = rl.Bootstrap(last, 0.5, 2, kappa=2, ended=ended), np.array([0, 1, 4])
    options = {"largest": 4, "bootstrap": bootstrap, "integers": True}
    problem = rl.policy_evaluation(table, first, np.ones(9), **options, **starting_at([-3, 1, 7]))
    expected = (1 + 0.25 * ~ended * values[last] - values[first]) ** 2 / 16
    np.testing.assert_allclose(losses(problem), expected, atol=1e-6)
    assert problem.contraction == pytest.approx(0.5)


def test_least_squares_finds_the_values_and_mixing_is_paid_from_delta():
    rollouts = processes.rollouts(4000, 2, np.random.default_rng(0))
    problem = rl.policy_evaluation(table, **rollouts, mixing=1e-5, integers=True, **starting_at([2.5] * 6))
    prior = sp.priors.data_free(problem.task, problem.sample, sigma=2.5)
    posterior = problem.least_squares(prior)
    truth = processes.chain().values(processes.UPWARD)
    np.testing.assert_allclose(2.5 + np.asarray(posterior.mean["weights"])[3:], truth[3:], atol=0.15)
    result = problem.assess(prior, posterior, draws=4000)
    certificate = result.certificate
    assert result.bound == pytest.approx(25 * certificate.bound / (1 - 0.64) ** 2)
    assert (certificate.delta, certificate.ledger.share("mixing")) == pytest.approx((0.05, 0.04))
    assert certificate.log_delta == pytest.approx(math.log(0.009))
    assert {"mixing", "kappa"} <= {one.id for one in certificate.premises} - {"iid"}
    with pytest.raises(ValueError, match="skip more steps"):
        problem.assess(prior, posterior, delta=0.01)


def logged(**changes):
    return rl.logged(linear, **EPISODES | changes, **starting_at(WEIGHTS))


def evaluated(returns, **options):
    return rl.policy_evaluation(linear, np.ones((8, 1)), returns, largest=1, **options, **starting_at([0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logged(actions=EPISODES["actions"] + 1), "from 0 to 1"),
        (lambda: logged(propensities=3 * EPISODES["propensities"]), "at most 1"),
        (lambda: logged(returns=np.full(12, np.nan)), "has the return nan"),
        (lambda: logged(returns=np.ones((12, 4))), "a return for each row"),
        (lambda: logged(lengths=np.zeros(12)), "lengths"),
        (lambda: logged(limits=(1, 1)), "limits"),
        (lambda: logged(cap=math.inf), "cap"),
        (lambda: rl.logged(linear, **EPISODES, params=WEIGHTS), "where they come from"),
        (lambda: rl.episodes(linear, object(), 8, horizon=1, limits=(0, 1)), "needs reset"),
        (lambda: returning(False, 1.0), r"^step\(...\)\[4\] is of type float32"),
        (lambda: returning(np.zeros(2, bool)), r"\[3\] is of type bool\[2\]"),
        (lambda: returning(False, {}, Info(1)), r"\[5\] is of type Info"),
        (lambda: returning(first=0), "^reset gives observations of int32 and step of float32"),
        (lambda: walks(7), "scenarios"),
        (lambda: evaluated(-np.ones(8)), "can leave the range"),
        (lambda: evaluated(np.ones(8), bootstrap=rl.Bootstrap(np.ones((8, 1)), 0.5, 1, 1)), "can leave"),
        (lambda: evaluated(np.zeros(8), bootstrap=rl.Bootstrap(np.ones((7, 1)), 0.5, 1, 1)), "one row for"),
        (lambda: rl.Bootstrap(None, 0.8, 1, kappa=1.6), "kappa"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

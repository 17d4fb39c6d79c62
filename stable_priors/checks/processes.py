"""Decision processes whose values are known exactly: a chain, and a contextual bandit."""

import itertools
from typing import Any

import numpy as np

from stable_priors.bounds.numerics import Real
from stable_priors.methods.tabular.transitions import Process, Transitions
from stable_priors.reinforcement.values import Bootstrap

STATES, DISCOUNT = 6, 0.8
HORIZON = 20  # of the chain's episodes
POLICIES = np.array(list(itertools.product(range(2), repeat=STATES)))
UPWARD = POLICIES[-1]  # the optimal policy

_UP = np.array([0.2, 0.8])  # the chance of moving up, for each action
_REWARDS = np.array([0.2, 0, 0, 0, 0, 1])

BANDIT = np.where(np.arange(20)[:, None] % 5 == np.arange(5), 0.8, 0.3)  # mean rewards, [context, action]


def chain(up: Real = _UP) -> Process:
    """Each action moves up with its own probability, and otherwise down. The ends hold."""
    above, below = (np.eye(STATES)[_moved(np.arange(STATES), way)][:, None] for way in (True, False))
    probabilities = up[:, None] * above + (1 - up[:, None]) * below
    return Process(probabilities, np.repeat(_REWARDS[:, None], 2, 1), DISCOUNT)


def transitions(process: Process, n: int, source: np.random.Generator) -> Transitions:
    """The next states are sampled, and the rewards are known."""
    counts = source.multinomial(n, process.probabilities)
    return Transitions(counts, process.rewards, process.discount, sampled_rewards=False)


def stationary() -> Real:
    """The law of the chain's state under `UPWARD`, by detailed balance."""
    masses = (_UP[1] / (1 - _UP[1])) ** np.arange(STATES)
    return masses / masses.sum()


def rollouts(m: int, steps: int, source: np.random.Generator) -> dict[str, Any]:
    """Follow `UPWARD` from stationary states, and return the arguments of `policy_evaluation`."""
    first = states = source.choice(STATES, m, p=stationary())
    returns = np.zeros(m)
    for step in range(steps):
        returns += DISCOUNT**step * _REWARDS[states]
        states = _moved(states, source.random(m) < _UP[1])
    bootstrap = Bootstrap(states, DISCOUNT, steps, kappa=1)
    return {"states": first, "returns": returns, "bootstrap": bootstrap, "largest": 1 / (1 - DISCOUNT)}


def episode_returns(m: int, source: np.random.Generator) -> Real:
    """Return the mean reward from state 0, as [episode, policy]. The policies share an episode's luck."""
    states, total = np.zeros((m, len(POLICIES)), int), np.zeros((m, len(POLICIES)))
    for luck in source.random((HORIZON, m, 1)):
        total += _REWARDS[states]
        states = _moved(states, luck < _UP[POLICIES][np.arange(len(POLICIES)), states])
    return total / HORIZON


def expected_returns() -> Real:
    """The expectation of `episode_returns`, for each policy."""
    steps = chain().probabilities[np.arange(STATES), POLICIES]
    return np.mean([np.linalg.matrix_power(steps, step)[:, 0] @ _REWARDS for step in range(HORIZON)], 0)


def bandit_log(m: int, source: np.random.Generator) -> tuple[Real, Real, Real, Real]:
    """Return contexts, actions, rewards and propensities. Both contexts and actions are uniform."""
    contexts, actions = source.integers(BANDIT.shape, size=(m, 2)).T
    return contexts, actions, 1.0 * (source.random(m) < BANDIT[contexts, actions]), np.full(m, 1 / 5)


def _moved(states: Real, is_up: Real) -> Real:
    return np.clip(states + 2 * is_up - 1, 0, STATES - 1)

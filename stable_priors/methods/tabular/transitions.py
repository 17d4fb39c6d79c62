"""Sampled transitions of a finite decision process, and dynamic programming on a model of one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stable_priors.bounds.arguments import FEWEST_EXAMPLES
from stable_priors.bounds.numerics import Real, check_probability
from stable_priors.certificate import Premise

_IMPROVEMENT = 1e-12  # a smaller relative gain is rounding, and would let policy iteration cycle

_INDEPENDENT = Premise(
    "transitions",
    "stated",
    "each state and action has independent draws of its next state, whose number was fixed in advance",
)
_KNOWN_REWARDS = Premise("known-rewards", "stated", "the rewards are exact")
_SAMPLED_REWARDS = Premise(
    "sampled-rewards", "stated", "each reward is the mean over those draws of a reward that is in [0, 1]"
)


class Process(NamedTuple):
    """A Markov decision process, true or empirical."""

    probabilities: Real  # [state, action, next state]
    rewards: Real  # [state, action]
    discount: float

    def values(self, policies: Real) -> Real:
        """Return v[..., state] for deterministic policies[..., state]."""
        states = np.arange(len(self.rewards))
        system = np.eye(len(states)) - self.discount * self.probabilities[states, policies]
        return np.linalg.solve(system, self.rewards[states, policies][..., None])[..., 0]

    def action_values(self, values: Real) -> Real:
        """Return q[..., state, action], for one step that is followed by values[..., state]."""
        return self.rewards + self.discount * np.tensordot(values, self.probabilities, (-1, -1))

    def residual(self, tables: Real) -> Real:
        """Return ||q - B q|| for tables[..., state, action], where B is Bellman's optimality operator."""
        return np.abs(tables - self.action_values(tables.max(-1))).max((-2, -1))

    def optimal_table(self) -> Real:
        """Return the fixed point of B, by policy iteration."""
        policy = self.rewards.argmax(1)
        while True:
            table = self.action_values(values := self.values(policy))
            if (table.max(1) - values).max() <= _IMPROVEMENT / (1 - self.discount):
                return table
            policy = table.argmax(1)


@dataclass(frozen=True, eq=False)
class Transitions:
    """Equally many independent next states for each state and action.

    Args:
        counts: counts[state, action, next state], which add up to the same n >= 8 for each pair.
        rewards: rewards[state, action] in [0, 1].
        discount: Strictly between 0 and 1.
        sampled_rewards: Whether each reward may be a mean over the pair's n draws. Pass False, for a tighter
            bound, only if the expected rewards are known exactly.
    """

    counts: ArrayLike
    rewards: ArrayLike
    discount: float
    sampled_rewards: bool = True

    def __post_init__(self) -> None:
        check_probability(discount=self.discount)
        counts, rewards = np.asarray(self.counts), np.asarray(self.rewards, np.float64)
        if rewards.ndim != 2 or not rewards.size or counts.shape != (*rewards.shape, len(rewards)):
            raise ValueError(
                "counts[state, action, next state] and rewards[state, action] do not fit: their shapes are "
                f"{counts.shape} and {rewards.shape}"
            )
        if not ((rewards >= 0) & (rewards <= 1)).all():
            raise ValueError("rewards must lie in [0, 1], so rescale them")
        if not (np.isfinite(counts) & (counts >= 0) & (counts == counts.round())).all():
            raise ValueError("counts must be whole numbers, at least 0")
        if (totals := counts.sum(-1)).min() < max(totals.max(), FEWEST_EXAMPLES):
            raise ValueError(
                f"every state and action needs the same number of next states, at least {FEWEST_EXAMPLES}, "
                f"and these have {totals.min()} to {totals.max()}; fix n, and keep the first n of each"
            )

    @property
    def n(self) -> int:
        return int(np.asarray(self.counts)[0, 0].sum())

    @property
    def model(self) -> Process:
        """The empirical model."""
        counts, rewards = np.asarray(self.counts, np.float64), np.asarray(self.rewards, np.float64)
        return Process(counts / self.n, rewards, self.discount)

    @property
    def largest(self) -> float:
        """No value is above this."""
        return 1 / (1 - self.discount)

    @property
    def amplification(self) -> float:
        """What turns the error of a mean in [0, 1] into that of a value, in units of `largest`."""
        return (1 if self.sampled_rewards else self.discount) * self.largest

    @property
    def premises(self) -> tuple[Premise, ...]:
        return _INDEPENDENT, _SAMPLED_REWARDS if self.sampled_rewards else _KNOWN_REWARDS

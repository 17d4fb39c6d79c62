"""A lower bound on the reward of a table of action probabilities, from a contextual bandit's log."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stable_priors.bounds.arguments import FEWEST_EXAMPLES
from stable_priors.bounds.numerics import check_count, check_positive
from stable_priors.bounds.rules import Unseen
from stable_priors.certificate import IID, Budget, Certificate
from stable_priors.methods.gibbs import best_gibbs
from stable_priors.methods.propensities import FALSE_ALARM, require_unrefuted
from stable_priors.methods.returns import Range, as_indices, log_propensities, logging_premises


@dataclass(frozen=True, eq=False)
class BanditResult:
    """The certified policy draws each action from policy[context].

    Attributes:
        certificate: Its risk is 1 - the weighted reward / `cap`, with rewards scaled to [0, 1].
        policy: policy[context, action] is a probability.
        cap: The one that gave this bound.
        limits: The lowest reward, and the highest that counts.
    """

    certificate: Certificate
    policy: NDArray[np.float64]
    cap: float
    limits: Range

    @property
    def bound(self) -> float:
        """The lower bound on the expected reward."""
        return self.limits.lower_bound(self.certificate.bound, self.cap)


def certify_bandit(
    contexts: ArrayLike,
    actions: ArrayLike,
    rewards: ArrayLike,
    propensities: ArrayLike,
    *,
    shape: tuple[int, int],
    cap: float | Sequence[float],
    limits: tuple[float, float] = (0, 1),
    estimated: bool = False,
    delta: float = 0.05,
    searched: int = 1,
) -> BanditResult:
    """Return the Gibbs policy whose reward has the greatest lower bound, under a uniform prior.

    Args:
        contexts: For each logged decision, the index of its context.
        actions: The index of the action that was taken.
        rewards: What it earned.
        propensities: The probability with which the logging policy took it. A log that refutes them is
            refused.
        shape: How many contexts and actions there are.
        cap: The most that an importance weight counts for, or a grid of caps that the ledger pays for.
        limits: The lowest reward that is possible, and the highest that counts.
        estimated: Whether the propensities are estimates, which makes the bound one too.
        delta: The probability that the bound is allowed to be wrong.
        searched: How many calls you could have picked this one from.
    """
    shapes = [np.shape(column) for column in (contexts, actions, rewards, propensities)]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise ValueError(f"the log needs one number of each kind for each decision, got shapes {shapes}")
    (m,), caps, span = shapes[0], np.ravel(cap).astype(float).tolist(), Range.of(limits)
    check_count(FEWEST_EXAMPLES, decisions=m)
    check_count(1, caps=len(caps))
    cells = as_indices(contexts, shape[0], "contexts"), as_indices(actions, shape[1], "actions")
    earned, weights = span.scaled(rewards), np.exp(-log_propensities(propensities))
    rule, premises = Unseen((m,)), (IID, *logging_premises(span, estimated))
    ledger = Budget(delta, searched).ledger(rule, len(caps), is_exact=True)

    def capped_at(cap: float) -> BanditResult:
        check_positive(cap=cap)
        gains, shares = np.zeros(shape), np.minimum(weights / cap, 1)
        np.add.at(gains, cells, earned * shares / m)
        certificate, policy = best_gibbs(1 / shape[0] - gains, -math.log(shape[1]), rule, ledger, premises)
        shortfall = max(1 - np.mean(policy[cells] * shares), 0)
        limit = rule.bound(shortfall, certificate.terms, math.log(FALSE_ALARM / len(caps)))
        require_unrefuted(cap, float(limit), certificate.bound)
        return BanditResult(certificate, policy, cap, span)

    return max(map(capped_at, caps), key=lambda result: result.bound)

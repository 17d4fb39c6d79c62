"""Milani Fard and Pineau's model-based bound: choose among policies by their empirical values."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stable_priors.bounds.categorical import log_gibbs_posterior
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import GapRule
from stable_priors.certificate import Budget, Certificate, Premise
from stable_priors.methods.gibbs import best_gibbs
from stable_priors.methods.tabular.transitions import Transitions

_MOST_POLICIES = 2**14  # that are listed by default

_UNSEEN = Premise(
    "unseen-policies", "stated", "the policies, their prior and the action were fixed without the transitions"
)


@dataclass(frozen=True)
class ModelBased(GapRule):
    """The largest of `means` errors, each of a mean of m draws, times `amplification`:

    gap = amplification sqrt((KL + ln(2 means sqrt(m) / delta)) / 2m)
    """

    m: int
    means: int
    amplification: float
    name: Literal["model-based"] = "model-based"

    def gap_terms(self, kl: Real, log_delta: Real) -> dict[str, Real]:
        complexity = kl + math.log(2 * self.means * math.sqrt(self.m)) - log_delta
        return {"radius": self.amplification * (complexity / (2 * self.m)) ** 0.5}


@dataclass(frozen=True, eq=False)
class ModelBasedResult:
    """The certified policy draws one row of `policies` from `posterior`, and keeps it for the whole episode.

    Attributes:
        certificate: Its risk is 1 - value / `largest`.
        policies: policies[policy, state] is an action.
        posterior: A probability for each policy.
        largest: 1 / (1 - discount).
    """

    certificate: Certificate
    policies: NDArray[np.intp]
    posterior: NDArray[np.float64]
    largest: float

    @property
    def bound(self) -> float:
        """The lower bound on the expected value."""
        return self.largest * (1 - self.certificate.bound)

    @property
    def radius(self) -> float:
        """An upper bound on E_Q ||vhat - v||, over all states, which holds together with `bound`."""
        certificate = self.certificate
        return self.largest * certificate.rule.cost(0.0, certificate.terms, certificate.log_delta)


def certify_model_based(
    transitions: Transitions,
    *,
    start: int = 0,
    action: int | None = None,
    policies: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    delta: float = 0.05,
    searched: int = 1,
) -> ModelBasedResult:
    """Return the distribution over policies whose value at `start` has the greatest lower bound.

    Args:
        transitions: The sample.
        start: The state whose value is bounded.
        action: If given, the bound is on the value of taking it first, and following the policy after that.
        policies: policies[policy, state], fixed without the sample. By default, all deterministic ones.
        prior: A positive probability for each policy, which may come from another task. By default, uniform.
        delta: The probability that the bound is allowed to be wrong.
        searched: How many calls you could have picked this one from.
    """
    model = transitions.model
    states, actions = model.rewards.shape
    if start not in range(states) or action not in (None, *range(actions)):
        raise ValueError(f"start and action must be below {states} and {actions}, got {start} and {action}")
    table = _all_policies(states, actions) if policies is None else _checked(policies, states, actions)
    values = model.values(table)
    first = values[:, start] if action is None else model.action_values(values)[:, start, action]
    rule = ModelBased(transitions.n, states + (action is not None), transitions.amplification)
    certificate, (posterior,) = best_gibbs(
        1 - first[None] / transitions.largest,
        log_gibbs_posterior(np.zeros(len(table)), 0, prior),
        rule,
        Budget(delta, searched).ledger(rule, 1, is_exact=True),
        (*transitions.premises, _UNSEEN),
    )
    return ModelBasedResult(certificate, table, posterior, transitions.largest)


def _all_policies(states: int, actions: int) -> NDArray[np.intp]:
    if (count := actions**states) > _MOST_POLICIES:
        raise ValueError(f"{actions}^{states} policies are too many to list, so pass some as policies")
    return np.arange(count)[:, None] // actions ** np.arange(states)[::-1] % actions


def _checked(policies: ArrayLike, states: int, actions: int) -> NDArray[np.intp]:
    table = np.asarray(policies)
    if table.shape[1:] != (states,) or not table.size or not np.isin(table, range(actions)).all():
        raise ValueError(f"each row of policies needs an action below {actions} for each of {states} states")
    return table.astype(np.intp)

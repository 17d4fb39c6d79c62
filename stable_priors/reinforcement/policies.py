"""The policy that is certified, and the step from a certificate on a loss to a bound on its return."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.keys import fresh_key, stream
from stable_priors._runtime.weights import Weights
from stable_priors.certificate import Certificate
from stable_priors.data.trees import Tree, as_tree, take
from stable_priors.distributions.protocols import Fitted, Posterior
from stable_priors.evaluation.assessment import assess
from stable_priors.methods.returns import Range
from stable_priors.models.fitting import require_inputs
from stable_priors.models.inputs import is_real
from stable_priors.models.tasks import Task
from stable_priors.posterior.objectives import Objective
from stable_priors.posterior.surrogate import Losses
from stable_priors.priors.prior import Prior
from stable_priors.reinforcement.actions import Actions
from stable_priors.reinforcement.problem import Problem


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Policy:
    """It draws weights once for each episode, and then draws each action from the network's outputs.

    No bound covers the mean weights, the likeliest action, one draw that is kept for several episodes, or
    weights that are drawn again within one. In a bandit, each decision is an episode.
    """

    network: Task
    posterior: Posterior
    actions: Actions = field(metadata={"static": True})

    def episode(self, seed: int | None = None) -> Callable[[Tree], Any]:
        """Begin an episode, and return the function from each of its observations to an action.

        Args:
            seed: Makes the episode repeatable. To serve, leave it out: episodes must not share their draws.
        """
        weights_key, key = jax.random.split(fresh_key() if seed is None else stream(seed, "policy"))
        weights, steps = self.weights(weights_key), itertools.count()

        def act(observation: Tree) -> Any:
            step_key = jax.random.fold_in(key, next(steps))
            return np.asarray(self.act(weights, as_tree(observation), step_key))[()]

        return act

    @jax.jit
    def weights(self, key: jax.Array) -> Weights:
        """Draw one episode's weights, by name. With `act`, it serves your own `jit` and `vmap`."""
        return self.posterior.draw_weights(self.network, key)

    @jax.jit
    @jax.default_matmul_precision("highest")
    def act(self, weights: Weights, observation: Tree, key: jax.Array) -> jax.Array:
        """Draw the action for one observation."""
        example = self.network.example
        observation = jax.tree.map(_cast, example, observation)
        require_inputs(take(observation, None), example)
        return self.actions.draw(key, self.network.apply(weights, observation))


def _cast(like: jax.ShapeDtypeStruct, leaf: Any) -> jax.Array:
    if is_real(leaf := jnp.asarray(leaf)) and not is_real(like):
        raise ValueError(
            f"the policy was certified on observations of {like.dtype}, and would truncate these of "
            f"{leaf.dtype}; pass the dtype that it was certified on"
        )
    return jnp.asarray(leaf, like.dtype)


@dataclass(frozen=True, eq=False)
class ReturnResult:
    """A policy, with a lower bound on its expected return.

    Attributes:
        certificate: Its risk is 1 - the return / `cap`, with returns scaled to [0, 1].
        policy: The one that the bound is about.
        limits: The lowest return, and the highest that counts.
        cap: On a log's importance weights; otherwise 1.
    """

    certificate: Certificate
    policy: Policy
    limits: Range
    cap: float

    @property
    def bound(self) -> float:
        """The lower bound on the expected return."""
        return self.limits.lower_bound(self.certificate.bound, self.cap)


@dataclass(frozen=True)
class OwnSlope(Objective):
    """The certificate, with the loss's own gradient in place of that of a smoothed loss."""

    def loss(self, losses: Losses, progress: jax.Array) -> jax.Array:
        return losses.warm_up


@dataclass(frozen=True, eq=False)
class ReturnProblem(Problem):
    """A problem whose loss is 1 - the return / `cap`, with returns scaled to [0, 1]."""

    actions: Actions
    limits: Range
    cap: float = 1.0

    objective = OwnSlope()

    def assess(self, prior: Prior, posterior: Fitted, **options: Any) -> ReturnResult:
        """Run `sp.assess`, and return the policy with the lower bound on its return.

        Args:
            prior: From `train`, or from a constructor in `sp.priors`.
            posterior: From `train`. For a trajectory with no sigma, it is `prior.at_centre()`.
            **options: `delta`, `draws`, `seed` and `searched`, as for `sp.assess`.
        """
        certificate = assess(self.task, self.sample, prior, posterior, **options)
        policy = Policy(self.network, prior.closed().posterior(posterior), self.actions)
        return ReturnResult(certificate, policy, self.limits, self.cap)

"""How a network's outputs become an action."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors.bounds.numerics import check_positive
from stable_priors.methods.returns import as_indices


class Actions(Protocol):
    largest_propensity: ClassVar[float]

    def draw(self, key: jax.Array, outputs: jax.Array) -> jax.Array: ...

    def log_likelihood(self, outputs: jax.Array, action: jax.Array) -> jax.Array: ...

    def checked(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Return a row of logged actions in the form that `draw` gives, or refuse them."""


@dataclass(frozen=True)
class Discrete:
    """The outputs are logits."""

    count: int

    largest_propensity: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        if self.count < 2:
            raise ValueError("the policy must give a logit for each action; for real actions, pass noise")

    def draw(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        return jax.random.categorical(key, outputs)

    def log_likelihood(self, outputs: jax.Array, action: jax.Array) -> jax.Array:
        return jax.nn.log_softmax(outputs)[action]

    def checked(self, actions: NDArray[Any]) -> NDArray[Any]:
        if actions.ndim != 1:
            raise ValueError("actions needs one index for each propensity; for real actions, pass noise")
        return as_indices(actions, self.count, "actions")


@dataclass(frozen=True)
class Continuous:
    """The outputs are the mean of a Gaussian, whose standard deviation is `noise`."""

    count: int
    noise: float

    largest_propensity: ClassVar[float] = math.inf

    def __post_init__(self) -> None:
        check_positive(noise=self.noise)

    def draw(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        return outputs + self.noise * jax.random.normal(key, outputs.shape, outputs.dtype)

    def log_likelihood(self, outputs: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.sum(jax.scipy.stats.norm.logpdf(action, outputs, self.noise))

    def checked(self, actions: NDArray[Any]) -> NDArray[Any]:
        if actions.size != len(actions) * self.count or not np.isfinite(actions).all():
            raise ValueError(f"each action must be {self.count} finite numbers, as the policy's outputs are")
        return actions.reshape(-1, self.count).astype(np.float32)


def actions_of(outputs: int, noise: float | None) -> Actions:
    return Discrete(outputs) if noise is None else Continuous(outputs, float(noise))

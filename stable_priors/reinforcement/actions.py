"""How a network's outputs become an action."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors.bounds.numerics import check_positive
from stable_priors.certificate import Premise
from stable_priors.methods.returns import as_indices

# Rounding alone can repeat a coordinate's extreme this often, or in this share of a long log.
_TIES, _TIED_SHARE = 2, 1e-4

_UNCLIPPED = Premise(
    "unclipped-actions",
    "stated",
    "each action was logged as it was drawn, before any clipping or squashing, with the density of that draw",
)


class Actions(Protocol):
    largest_propensity: ClassVar[float]
    logging_premises: ClassVar[tuple[Premise, ...]]

    def draw(self, key: jax.Array, outputs: jax.Array) -> jax.Array: ...

    def log_likelihood(self, outputs: jax.Array, action: jax.Array) -> jax.Array: ...

    def checked(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Return a row of logged actions in the form that `draw` gives, or refuse them."""


@dataclass(frozen=True)
class Discrete:
    """The outputs are logits."""

    count: int

    largest_propensity: ClassVar[float] = 1.0
    logging_premises: ClassVar[tuple[Premise, ...]] = ()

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
    logging_premises: ClassVar[tuple[Premise, ...]] = (_UNCLIPPED,)

    def __post_init__(self) -> None:
        check_positive(noise=self.noise)

    def draw(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        return outputs + self.noise * jax.random.normal(key, outputs.shape, outputs.dtype)

    def log_likelihood(self, outputs: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.sum(jax.scipy.stats.norm.logpdf(action, outputs, self.noise))

    def checked(self, actions: NDArray[Any]) -> NDArray[Any]:
        if actions.size != len(actions) * self.count or not np.isfinite(actions).all():
            raise ValueError(f"each action must be {self.count} finite numbers, as the policy's outputs are")
        rows = actions.reshape(-1, self.count)
        _require_unclipped(rows)
        return rows.astype(np.float32)


def _require_unclipped(rows: NDArray[Any]) -> None:
    """Clipping piles actions on a coordinate's least or greatest value, where they have no density."""
    for extremes in (rows.min(0), rows.max(0)):
        ties = (rows == extremes[None]).sum(0)
        if ties[at := ties.argmax()] > max(_TIES, _TIED_SHARE * len(rows)):
            raise ValueError(
                f"coordinate {at} of the actions is {extremes[at]:g} in {ties[at]} of {len(rows)} steps, so "
                "they have no density; log each as it was drawn, before any clipping, squashing or rounding"
            )


def actions_of(outputs: int, noise: float | None) -> Actions:
    return Discrete(outputs) if noise is None else Continuous(outputs, float(noise))

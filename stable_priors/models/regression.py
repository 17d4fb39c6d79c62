"""The linear head for a real target. Its input keeps its length, which a regressor needs."""

import math
from dataclasses import dataclass, replace
from functools import cache

import jax
import jax.numpy as jnp
from flax import nnx

from stable_priors._runtime.weights import Weights
from stable_priors.models.architectures import Architecture, from_factory
from stable_priors.models.tamed import huber_convexity, shrinkage
from stable_priors.models.tasks import Apply, Task
from stable_priors.settings.tables import ModelSettings


class LinearRegressor(nnx.Module):
    """<w, u>, where u is the input over its typical norm, joined by a constant for the intercept."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], rngs: nnx.Rngs) -> None:
        self.bias, self.norm = settings.bias, settings.input_norm or math.sqrt(math.prod(shape))
        inputs = math.prod(shape) + (self.bias > 0)
        self.head = nnx.Linear(inputs, 1, use_bias=False, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.ravel() / self.norm
        return self.head(jnp.append(x, jnp.asarray(self.bias, x.dtype)) if self.bias else x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LinearRegression(Task):
    """Descends on huber(c (<w, u> - y)), with c = min(1, 1 / ||u||).

    Whatever u and y are, that is convex and 1-smooth, and its gradient has norm at most 1. Since c scales
    the target too, a long row is given less weight and not a wrong target.
    """

    @classmethod
    def of(cls, task: Task) -> Task:
        return replace(cls(**vars(task)), convexity=huber_convexity(1.0))

    def training_loss(self, weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        (u,) = jax.tree.leaves(jax.grad(lambda w: self.apply(w, x)[0])(self.initial))
        c = shrinkage(jnp.sum(u * u), 1.0)
        return self.output_loss(c * self.apply(weights, x), c * y)


@cache  # equal models share their functions, and so their compiled code
def linear_regressor(settings: ModelSettings, shape: tuple[int, ...]) -> tuple[Architecture, Apply]:
    source = from_factory(lambda rngs: LinearRegressor(settings, shape, rngs))
    return source, source.call

"""The parts of quick-data-free.toml: PBB's network and a data-free prior, trained in a few hundred steps."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

import stable_priors as sp
from stable_priors.models.networks import Mlp
from stable_priors.settings.tables import ModelSettings

OFFSET, STRETCH = 1 / 8, 4  # PBB's loader takes 0.1307 off the pixels, and multiplies them by 3.25
FIRST_GAIN = 1 / 4
SOFTENING, RATE = 3.0, 1.0


class Network(Mlp):
    """The 600-600-600 `mlp`. Its first layer starts small, so one sigma lets that layer change most."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        super().__init__(ModelSettings(name="mlp"), (28, 28), 10, rngs)
        self.hidden[0].kernel[...] *= FIRST_GAIN

    def __call__(self, x: jax.Array) -> jax.Array:
        return super().__call__(STRETCH * (x - OFFSET))


@dataclass(frozen=True)
class Softened(sp.posterior.Diagonal):
    """In training only, the head gets more noise. That is integrated out, so it quietens the gradient."""

    def smoothed(self, posterior: sp.Gaussian, key: jax.Array) -> tuple[sp.Gaussian, jax.Array]:
        scale = posterior.scale
        head = jnp.hypot(scale["head/kernel"], SOFTENING * scale["hidden/0/kernel"])
        return sp.Gaussian(posterior.mean, scale | {"head/kernel": head}), key


@dataclass(frozen=True)
class FixedRate(sp.Objective):
    """Catoni's bound at the rate that suits the end of training, so that KL is never dearer than that."""

    def __call__(self, loss: jax.Array, risk: jax.Array, terms: Any, rule: Any, log_delta: float) -> Any:
        return loss + terms.kl / (RATE * rule.m)

"""The release y = mu + sigma xi, and what it leaks. Nothing else sees xi or its key."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.normals import normal
from stable_priors._runtime.programs import MODEST, compiled

_WIDEST_RATIO = 2**16  # of an entry to sigma; beyond it, float32 keeps under 8 bits of the noise
_ROUNDING = 1e-5  # relative, on the leak: its terms are squares in float32
_BLOCK = 32  # squares that are added in float32, which errs by less than 32 / 2^24; the rest is in float64


class Release(NamedTuple):
    y: Any
    leak: float
    distance: float  # the largest, from a neighbour's mean to mu


def release(means: Any, sigma: float, key: jax.Array, step: int) -> Release:
    """Add noise to the average mu of the neighbours' means, which are the rows of a matrix.

    The leak is the log ratio itself, sum_k [||d_k||^2 / 2 - <xi, d_k>] with d_k = (mu_k - mu) / sigma.
    The second terms would cancel but for the rounding of mu, so their sum is charged whatever its sign.
    """
    program = compiled(_release, MODEST)  # whatever its size: the usual kernels add rows five times slower
    y, *measured = program(means, np.float32(sigma), key, np.uint32(step))
    squares, drift, widest = jax.device_get(measured)
    squares = squares.sum(1, dtype=np.float64)
    leak = (squares.sum() / 2 + abs(float(drift))) * (1 + _ROUNDING)
    is_hidden = leak >= 0 and widest <= _WIDEST_RATIO  # NaN is neither
    return Release(y, float(leak) if is_hidden else np.inf, sigma * float(np.sqrt(squares.max())))


def _release(means: jax.Array, sigma: Any, key: jax.Array, step: Any) -> tuple[jax.Array, ...]:
    mean = jax.lax.optimization_barrier(means.mean(0))  # one rounding of it, for y and for the leak
    noise = normal(jax.random.fold_in(key, step), mean.shape)
    offsets = (means - mean[None]) / sigma
    blocks = jnp.pad(offsets**2, ((0, 0), (0, -len(mean) % _BLOCK))).reshape(len(means), _BLOCK, -1).sum(1)
    return mean + sigma * noise, blocks, jnp.sum(noise * offsets.sum(0)), jnp.abs(mean).max() / sigma

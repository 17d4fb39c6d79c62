"""`jax.random.normal`'s own numbers, about three times as fast on a CPU.

There JAX runs Threefry's rounds as a loop, each a pass through memory. Written out, they share one.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.devices import unfused

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)
_ONE = np.float32(1).view(np.uint32)
_ABOVE_MINUS_ONE = np.nextafter(np.float32(-1), np.float32(0))
_SHORT = 64  # a row of fewer numbers does not fill the vector registers
_MANY = 2**15  # this many repay a loop of their own for the bits, which shortens each chain of operations


def normal(key: jax.Array, shape: tuple[int, ...], dtype: Any = np.float32) -> jax.Array:
    """Draw independent standard normals from a key."""
    count, is_threefry = math.prod(shape), jax.random.key_impl(key) == "threefry2x32"
    if jax.default_backend() == "cpu" and is_threefry and dtype == np.float32 and count < 2**32:
        return _rows_of(count)(jax.random.key_data(key)[None]).reshape(shape)
    return jax.random.normal(key, shape, dtype)


@cache
def _rows_of(count: int) -> Callable[[jax.Array], jax.Array]:
    """Return the map from keys [n, 2] to normals [n, count]. Under `vmap` it sees all the keys at once."""

    @jax.custom_batching.custom_vmap
    @jax.jit
    def rows(keys: jax.Array) -> jax.Array:
        counters = partial(jax.lax.broadcasted_iota, np.uint32)
        if count < _SHORT:
            return unfused(lambda keys: _normals(_bits(keys.T[:, None], counters((count, 1), 0))), keys).T

        def bits(keys: jax.Array) -> jax.Array:
            return _bits(keys.T[..., None], counters((1, count), 1))

        are_many = len(keys) * count >= _MANY
        return unfused(lambda keys: _normals(unfused(bits, keys) if are_many else bits(keys)), keys)

    rows.def_vmap(lambda n, _, keys: (rows(keys.reshape(-1, 2)).reshape(*keys.shape[:2], count), True))
    return rows


@jax.jit  # so that its rounds are traced once for each shape
def _bits(key: jax.Array, counters: jax.Array) -> jax.Array:
    return jnp.bitwise_xor(*threefry(key, counters))


@jax.jit
def _normals(bits: jax.Array) -> jax.Array:
    uniform = jax.lax.bitcast_convert_type((bits >> 9) | _ONE, np.float32) - 1
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform + _ABOVE_MINUS_ONE)


def threefry(key: Any, counters: Any) -> tuple[Any, Any]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), of the blocks (0, counter), in JAX or NumPy."""
    words = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    left, right = words[0], counters + words[1]
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = ((right << rotation) | (right >> (32 - rotation))) ^ left
        left, right = left + words[group % 3], right + (words[(group + 1) % 3] + group)
    return left, right

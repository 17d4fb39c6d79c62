"""Which of a model's arrays the posterior covers, and the values that they start from."""

import fnmatch
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from stable_priors._runtime.keys import stream
from stable_priors.models.architectures import Architecture, Arrays, named
from stable_priors.models.inputs import is_real


def partition(arrays: Arrays, source: Architecture, patterns: Sequence[str] | None) -> tuple[Arrays, Arrays]:
    """Return the arrays that the posterior covers, and the rest."""
    chosen = candidates = {name for name in source.parameters if is_real(arrays[name])}
    if patterns:
        matches = [
            {name for name in candidates if fnmatch.fnmatch(f"/{name}/", f"*/{p}/*")} for p in patterns
        ]
        if not all(matches):
            raise ValueError(
                f"trainable {patterns[matches.index(set())]!r} matches none of {sorted(candidates)}"
            )
        chosen = set().union(*matches)
    if not chosen:
        raise ValueError("the model has no weights to train")
    trained = {name: arrays[name].astype(jnp.float32) for name in sorted(chosen)}
    return trained, {name: array for name, array in arrays.items() if name not in chosen}


def unseen_weights(arrays: Arrays, drawn: Arrays, initial: Any, seed: int) -> tuple[Arrays, Arrays]:
    """Return initial values for every real array, and for the rest, without reading those trained on S."""
    given = {} if initial is None else named(initial)
    check_arrays(given, arrays, "initial")
    keys = jax.random.split(stream(seed, "initial weights"), len(arrays))
    fresh = {
        name: _generic_initial(name, array, key)
        for (name, array), key in zip(arrays.items(), keys, strict=True)
    }
    values = jax.tree.map(jnp.asarray, fresh | drawn | given)
    trained = {name: value.astype(jnp.float32) for name, value in values.items() if is_real(value)}
    frozen = {name: value for name, value in values.items() if name not in trained}
    for name, value in frozen.items():
        if "rngs" not in name.split("/") and not jnp.array_equal(value, arrays[name]):
            raise ValueError(
                f"the array {name!r} is not real, so no posterior can cover it; "
                "if it has not seen the sample, pass it in `initial` too"
            )
    return trained, frozen


def _generic_initial(name: str, like: jax.Array, key: jax.Array) -> jax.Array:
    if jnp.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jnp.broadcast_to(key, like.shape)
    if like.ndim >= 2 and is_real(like):
        return jax.nn.initializers.he_normal()(key, like.shape, jnp.float32)
    return jnp.full(like.shape, name.endswith(("scale", "var")), like.dtype)


def check_arrays(arrays: Arrays, expected: Arrays, origin: str) -> None:
    for name, array in arrays.items():
        if name not in expected:
            raise ValueError(f"{origin} has the array {name!r}, but the model's are {sorted(expected)}")
        if array is None or jnp.shape(array) != expected[name].shape:
            found = "none" if array is None else f"shape {jnp.shape(array)}"
            raise ValueError(
                f"{origin} needs the array {name!r} of shape {expected[name].shape}, and has {found}"
            )

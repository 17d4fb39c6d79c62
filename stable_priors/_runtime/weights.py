"""Arithmetic on pytrees of weights."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.checksums import is_traced
from stable_priors._runtime.normals import normal

Weights: TypeAlias = Any  # a pytree of float arrays


def add(a: Weights, b: Weights) -> Weights:
    return jax.tree.map(jnp.add, a, b)


def size(weights: Weights) -> int:
    return sum(math.prod(np.shape(leaf)) for leaf in jax.tree.leaves(weights))


def squared_norm(weights: Weights) -> jax.Array:
    return jnp.asarray(sum(jnp.sum(leaf * leaf) for leaf in jax.tree.leaves(weights)))


def flatten(weights: Weights) -> NDArray[np.float64]:
    """Return all the weights as one float64 vector on the host."""
    return np.concatenate([np.asarray(leaf, np.float64).ravel() for leaf in jax.tree.leaves(weights)])


def unflatten(vector: NDArray[Any], like: Weights) -> Weights:
    """Undo `flatten`, keeping the vector's dtype."""
    leaves, structure = jax.tree.flatten(like)
    parts = np.split(vector, np.cumsum([size(leaf) for leaf in leaves])[:-1])
    return structure.unflatten(part.reshape(np.shape(leaf)) for part, leaf in zip(parts, leaves, strict=True))


def normal_like(key: jax.Array, shapes: Weights) -> Weights:
    """Draw independent standard normals, one for each entry of `shapes`."""
    leaves, structure = jax.tree.flatten(shapes)
    sizes = [int(np.prod(leaf.shape)) for leaf in leaves]
    parts = jnp.split(normal(key, (sum(sizes),), leaves[0].dtype), np.cumsum(sizes)[:-1])
    return jax.tree.unflatten(
        structure, [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    )


def stack(trees: Sequence[Weights]) -> Weights:
    return jax.tree.map(lambda *leaves: (jnp if is_traced(leaves) else np).stack(leaves), *trees)


def unstack(stacked: Weights) -> list[Weights]:
    """Split a tree whose arrays share a leading axis into a list of trees."""
    leaves, structure = jax.tree.flatten(stacked)
    return [jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True)]


def are_positive(weights: Weights) -> bool:
    """Whether every number is above 0 and finite."""
    return all(np.all((np.asarray(leaf) > 0) & np.isfinite(leaf)) for leaf in jax.tree.leaves(weights))

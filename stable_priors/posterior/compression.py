"""Train, prune and quantise. The certificate reads only the result, so all of this may use S freely."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.weights import Weights, add, flatten, size, unstack
from stable_priors._util.optional import known
from stable_priors._util.progress import track
from stable_priors._util.refusals import NotApplicable
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent, descended
from stable_priors.hosts import as_on_first_host
from stable_priors.models.tasks import Task
from stable_priors.settings.tables import CompressionSettings, DescentSettings

# Rounds of descent. Each starts by cutting the smallest weights.
_DENSE, _PRUNING, _SPARSE, _QUANTISED = 3, 27, 4, 6
_LLOYD_STEPS = 30


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Compressed(Task):
    """Trains the weights that `kept` marks, seen through their codebooks once there are any."""

    kept: Weights = None
    codebooks: Weights | None = None

    def compressed(self, weights: Weights) -> Weights:
        if self.codebooks is not None:
            weights = jax.tree.map(_nearest, weights, self.codebooks)
        return jax.tree.map(lambda leaf, kept: leaf * kept.astype(leaf.dtype), weights, self.kept)

    def training_loss(self, weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        return super().training_loss(self.compressed(weights), x, y)


def compress(task: Task, sample: Sample, settings: CompressionSettings, seed: int) -> Weights:
    """Return weights of which at most `settings.kept` are not zero, with few float16 values an array.

    Adam trains from `task.initial`. The number of weights falls geometrically, the smallest going first
    whichever array they are in. The last rounds train through the rounding to each array's codebook.
    """
    rounds, total = _DENSE + _PRUNING + _SPARSE + _QUANTISED, size(task.initial)
    share, steps = min(known(settings.kept) / total, 1), math.ceil(settings.steps / rounds)
    state, rows = _Compressed(**vars(task)), np.arange(sample.size)
    for index in track(range(rounds), "Compressing"):
        pruned = np.clip((index + 1 - _DENSE) / _PRUNING, 0, 1)
        if state.codebooks is None:
            state = _prune(state, round(total * share ** (1 - (1 - pruned) ** 2)))
        if index == rounds - _QUANTISED:
            codebooks = jax.tree.map(lambda leaf: _codebook(leaf, settings.levels), state.initial)
            state = replace(state, codebooks=codebooks)
        rate = known(settings.learning_rate) * min((rounds - index) / (_SPARSE + _QUANTISED), 1)
        adam = DescentSettings(steps, rate, settings.batch_size, settings.weight_decay, "adam")
        moved = descended(rows, state, sample, Descent.plan(adam, sample.size, seed + index), [steps])
        state = replace(state, initial=add(state.initial, unstack(moved)[0]))
        if not as_on_first_host((np.abs(flatten(state.initial)) <= np.finfo(np.float16).max).all()):
            raise NotApplicable(
                "training diverged, so there is no certificate; lower compression.learning_rate"
            )
    return jax.device_get(state.compressed(state.initial))


def _prune(state: _Compressed, count: int) -> _Compressed:
    """Keep at most the `count` largest weights, and set the rest to zero."""
    weights = jax.device_get(state.initial if state.kept is None else state.compressed(state.initial))
    largest_cut = np.sort(np.append(-1, np.abs(flatten(weights))))[-count - 1]
    kept = jax.tree.map(lambda leaf: np.abs(leaf) > largest_cut, weights)
    return replace(state, initial=jax.tree.map(np.multiply, weights, kept), kept=kept)


def _codebook(weights: NDArray[Any], levels: int) -> NDArray[np.float32]:
    """Return the k-means centres of the non-zero weights, rounded to float16."""
    values = weights[weights != 0] if weights.any() else np.zeros(1)
    centres = np.quantile(values, (np.arange(levels) + 0.5) / levels)
    for _ in range(_LLOYD_STEPS):
        nearest = np.abs(values[:, None] - centres).argmin(1)
        counts = np.bincount(nearest, minlength=levels)
        centres = np.where(counts, np.bincount(nearest, values, levels) / counts.clip(min=1), centres)
    return np.sort(centres).astype(np.float16).astype(np.float32)


def _nearest(weights: jax.Array, codebook: jax.Array) -> jax.Array:
    """Round to a sorted codebook, with the gradient of the identity."""
    rounded = jnp.full_like(weights, codebook[0])
    for lower, upper in pairwise(codebook):
        rounded = jnp.where(weights > (lower + upper) / 2, upper, rounded)
    return rounded + (weights - jax.lax.stop_gradient(weights))

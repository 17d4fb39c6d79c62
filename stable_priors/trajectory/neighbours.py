"""Each neighbour's step, from the same weights. This is the only part of a trajectory that reads the sample.

Neighbour k is the sample without fold k. Its step is built from the other folds' gradients, never by taking
its own fold's from a total, so that not even a rounding error of that fold reaches it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.devices import spread, widening
from stable_priors._runtime.weights import Weights, add, size, squared_norm
from stable_priors._util.optional import known
from stable_priors.data.sample import Sample
from stable_priors.descent.chunks import chunk_size, numbers_per_example
from stable_priors.models.tasks import Task
from stable_priors.trajectory.plan import Plan
from stable_priors.trajectory.survey import Survey, finite, pulled_back, summed

_NUMBERS_AT_ONCE = 2**24  # over all the folds, on a CPU


class Folds(NamedTuple):
    """Where the examples stand in the sample, as [fold, chunk, position]."""

    examples: Any
    shares: Any  # of the fold's mean; 0 for padding, which repeats examples of the same fold

    @classmethod
    def of(cls, parts: list[NDArray[Any]], task: Task, plan: Plan) -> "Folds":
        weights, at_once = size(task.initial), _NUMBERS_AT_ONCE * widening() // len(parts)
        if plan.clip is None:  # a chunk stays near the cache, but is more work than adding up its gradient
            widest = max(at_once, 8 * weights) // numbers_per_example(task)
        else:
            widest = at_once // (weights + numbers_per_example(task))
        widest = int(np.clip(widest, 1, chunk_size(task)))
        chunks = -(-(longest := max(map(len, parts))) // widest)
        shape = (chunks, -(-longest // chunks))
        places = np.arange(np.prod(shape)).reshape(shape)
        examples = np.stack([np.resize(part, shape) for part in parts]).astype(np.int32)
        return cls(examples, np.stack([(places < len(part)) / np.float32(len(part)) for part in parts]))


def neighbours(task: Task, sample: Sample, folds: Folds, plan: Plan, at: Survey, step: int) -> Weights:
    """Return A mu_k for each fold k, stacked, where mu_k is the mean gradient along neighbour k's steps."""
    count, shared = len(folds.examples), (task, sample, plan, at, np.int32(step))
    others = np.array([np.delete(np.arange(count), fold) for fold in range(count)])
    first = _mean_of_others(spread(_fold_gradient, folds, *shared, width=count), others)
    if plan.local_steps > 1:
        outside = jax.tree.map(lambda leaf: leaf[others], folds)
        first = spread(_further_steps, (first, outside), *shared, width=count)
    return _shaped(first, at)


@jax.jit
def _mean_of_others(gradients: Weights, others: Any) -> Weights:
    return jax.tree.map(lambda leaf: sum(leaf[other] for other in others.T) / others.shape[1], gradients)


@jax.jit
@jax.default_matmul_precision("highest")
def _shaped(means: Weights, at: Survey) -> Weights:
    return jax.vmap(lambda mean: at.shaping(mean if at.pull is None else add(mean, at.pull)))(means)


@jax.default_matmul_precision("highest")
def _fold_gradient(fold: Folds, task: Task, sample: Sample, plan: Plan, at: Survey, step: Any) -> Weights:
    """Return g_k: the fold's mean gradient, or 0 if that is not finite."""

    def total(rows: Sample, shares: jax.Array) -> Weights:
        residuals = jax.vmap(lambda outputs, y, share: share * at.outputs.residual(task, outputs, y))
        return pulled_back(task, at.weights, rows.x, at.longest, lambda o: residuals(o, rows.y, shares))

    def clipped(row: Sample, share: jax.Array) -> Weights:
        own = total(jax.tree.map(lambda leaf: leaf[None], row), jnp.ones(1, share.dtype))
        factor = share * jnp.minimum(known(plan.clip) / jnp.sqrt(squared_norm(at.shaping(own))), 1)
        return finite(jax.tree.map(lambda leaf: factor * leaf, own))

    def of_chunk(chunk: Folds) -> Weights:
        rows = sample.at(step).take(chunk.examples)
        if plan.clip is None:
            return total(rows, chunk.shares)
        return jax.tree.map(lambda leaf: leaf.sum(0), jax.vmap(clipped)(rows, chunk.shares))

    return finite(summed(of_chunk, fold))


@jax.default_matmul_precision("highest")
def _further_steps(
    neighbour: tuple[Weights, Folds], task: Task, sample: Sample, plan: Plan, at: Survey, step: Any
) -> Weights:
    """Go on from one neighbour's first gradient, by steps without noise on the folds that it has."""
    first, folds = neighbour
    rate, count = plan.rate(step) * at.gain, len(folds.examples)

    def further(_: Any, total: Weights) -> Weights:
        weights = jax.tree.map(lambda w, move: w - rate * move, at.weights, at.shaping(total, 2))
        here = at._replace(weights=weights)
        gradient = summed(lambda fold: _fold_gradient(fold, task, sample, plan, here, step), folds)
        return jax.tree.map(lambda total, leaf: total + leaf / count, total, gradient)

    total = jax.lax.fori_loop(1, plan.local_steps, further, first)
    return finite(jax.tree.map(lambda leaf: leaf / plan.local_steps, total))

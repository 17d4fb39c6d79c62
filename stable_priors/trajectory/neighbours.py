"""Each neighbour's step, from the same weights. This is the only part of a trajectory that reads the sample.

Neighbour k is the sample without fold k. Its step is built from the other folds' gradients, never by taking
its own fold's from a total, so that not even a rounding error of that fold reaches it. Each device
works on the examples that it holds, and a fold's gradient is their total.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray

from stable_priors._runtime.devices import place, widening
from stable_priors._runtime.parts import Parts, local, on_each_device, total
from stable_priors._runtime.programs import compiled
from stable_priors._runtime.weights import Weights, add, size, squared_norm
from stable_priors._util.optional import known
from stable_priors.data.sample import Sample
from stable_priors.data.shards import Shards
from stable_priors.descent.chunks import chunk_size, numbers_per_example
from stable_priors.descent.plain import step_work
from stable_priors.models.tasks import Task
from stable_priors.trajectory.plan import USUAL_STEPS, Plan
from stable_priors.trajectory.survey import Survey, finite, pulled_back, summed

_NUMBERS_AT_ONCE = 2**24  # on a CPU


class Folds(NamedTuple):
    """Where the examples stand in their device's shard, as [device, fold, chunk, position]."""

    examples: Any
    shares: Any  # of the fold's mean; 0 for padding, which repeats examples of the same fold

    @classmethod
    def of(cls, parts: list[NDArray[Any]], task: Task, plan: Plan) -> "Folds":
        devices = jax.device_count()
        weights, at_once = size(task.initial), _NUMBERS_AT_ONCE * widening()
        if plan.clip is None:  # a chunk stays near the cache, but is more work than adding up its gradient
            widest = max(at_once, 8 * weights) // numbers_per_example(task)
        else:
            widest = at_once // (weights + numbers_per_example(task))
        pieces = [part[part % devices == device] // devices for device in range(devices) for part in parts]
        chunks = -(-(longest := max(map(len, pieces))) // int(np.clip(widest, 1, chunk_size(task))))
        shape = (devices, len(parts), chunks, -(-longest // chunks))
        places = np.arange(chunks * shape[-1])
        examples = np.stack([np.resize(piece, len(places)) for piece in pieces]).astype(np.int32)
        counted = np.reshape([places < len(piece) for piece in pieces], shape)
        sizes = np.array([len(part) for part in parts], np.float32)
        return cls(examples.reshape(shape), counted / sizes[None, :, None, None])


def neighbours(task: Task, shards: Shards, folds: Folds, plan: Plan, at: Survey, step: int) -> jax.Array:
    """Return A mu_k as row k, where mu_k is the mean gradient along neighbour k's steps."""
    count, shared = folds.examples.shape[1], place((plan, at._replace(grams=[]), np.int32(step)))
    passes = 1 + (plan.local_steps - 1) * (count - 1)
    work = USUAL_STEPS * passes * step_work(task, shards.size)
    means = compiled(_mean_gradients, work)(shards.parts, Parts(folds), task, *shared)
    return compiled(_shaped, USUAL_STEPS * count * step_work(task, 0))(local(means), at)


@jax.default_matmul_precision("highest")
def _mean_gradients(*arguments: Any) -> Weights:
    return on_each_device(_on_device, *arguments)


def _on_device(shards: Parts, layouts: Parts, task: Task, plan: Plan, at: Survey, step: Any) -> Weights:
    sample, folds = shards.own.at(step), layouts.own
    count = len(folds.examples)
    others = np.array([np.delete(np.arange(count), fold) for fold in range(count)])
    gradients = jax.lax.map(lambda fold: _fold_gradient(fold, task, sample, plan, at), folds)
    first = jax.tree.map(lambda leaf: sum(leaf[other] for other in others.T) / (count - 1), gradients)
    if plan.local_steps == 1:
        return first
    outside = jax.tree.map(lambda leaf: leaf[others], folds)
    return jax.lax.map(lambda one: _further_steps(one, task, sample, plan, at, step), (first, outside))


@jax.default_matmul_precision("highest")
def _shaped(means: Weights, at: Survey) -> jax.Array:
    def row(mean: Weights) -> jax.Array:
        return ravel_pytree(at.shaping(mean if at.pull is None else add(mean, at.pull)))[0]

    return jax.vmap(row)(means)


def _fold_gradient(fold: Folds, task: Task, sample: Sample, plan: Plan, at: Survey) -> Weights:
    """Return g_k: the fold's mean gradient, or 0 if that is not finite."""

    def of_rows(rows: Sample, shares: jax.Array) -> Weights:
        residuals = jax.vmap(lambda outputs, y, share: share * at.outputs.residual(task, outputs, y))
        return pulled_back(task, at.weights, rows.x, at.longest, lambda o: residuals(o, rows.y, shares))

    def clipped(row: Sample, share: jax.Array) -> Weights:
        own = of_rows(jax.tree.map(lambda leaf: leaf[None], row), jnp.ones(1, share.dtype))
        factor = share * jnp.minimum(known(plan.clip) / jnp.sqrt(squared_norm(at.shaping(own))), 1)
        return finite(jax.tree.map(lambda leaf: factor * leaf, own))

    def of_chunk(chunk: Folds) -> Weights:
        rows = sample.take(chunk.examples)
        if plan.clip is None:
            return of_rows(rows, chunk.shares)
        return jax.tree.map(lambda leaf: leaf.sum(0), jax.vmap(clipped)(rows, chunk.shares))

    # A device with no example of this fold has read another fold's.
    own = jax.tree.map(lambda leaf: jnp.where(fold.shares.any(), leaf, 0), summed(of_chunk, fold))
    return finite(total(own))


def _further_steps(
    neighbour: tuple[Weights, Folds], task: Task, sample: Sample, plan: Plan, at: Survey, step: Any
) -> Weights:
    """Go on from one neighbour's first gradient, by steps without noise on the folds that it has."""
    first, folds = neighbour
    rate, count = plan.rate(step) * at.gain, len(folds.examples)

    def further(_: Any, so_far: Weights) -> Weights:
        weights = jax.tree.map(lambda w, move: w - rate * move, at.weights, at.shaping(so_far, 2))
        here = at._replace(weights=weights)
        gradient = summed(lambda fold: _fold_gradient(fold, task, sample, plan, here), folds)
        return jax.tree.map(lambda old, leaf: old + leaf / count, so_far, gradient)

    path = jax.lax.fori_loop(1, plan.local_steps, further, first)
    return finite(jax.tree.map(lambda leaf: leaf / plan.local_steps, path))

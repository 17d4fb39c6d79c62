"""Centres for stable priors: weights trained on all of S, with a sensitivity and the grounds for it."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.checksums import is_traced, is_tracing
from stable_priors._runtime.keys import permutations
from stable_priors._runtime.stages import stage
from stable_priors._runtime.weights import Weights, stack, unstack
from stable_priors._util.optional import known
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.radii import BoundedDifferences, OneStepVariance, Radius
from stable_priors.certificate import Premise
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent, descended, descents
from stable_priors.models.tamed import Clipped
from stable_priors.models.tasks import Task
from stable_priors.stability.moment import gradient_moment, network_moment
from stable_priors.stability.proved import PATH_ALLOWANCE, RELATIVE_ALLOWANCE, obstacle, proved_sensitivity


@dataclass(frozen=True)
class Centre:
    displacement: Weights
    sensitivity: float
    radius: Radius
    premise: Premise


def proved_centres(task: Task, sample: Sample, descent: Descent, at: Sequence[int]) -> list[Centre]:
    """Return the centre after each step count in `at`, or refuse if no proof covers the descent.

    A single full-batch step also earns the variance radius, unless it is traced: that needs float64.
    """
    bounds = proved_sensitivity(task, descent, sample.size)
    if bounds is None:
        raise NotApplicable(f"{obstacle(task, descent)}; use a measured, shards or cross-fit prior")

    def radius(steps: int) -> Radius:
        if steps == 1 and descent.batches is None and not is_tracing((task, sample)):
            first, bias = sample.take(slice(None)), known(task.convexity).bias  # the rows that the step sees
            if isinstance(task, Clipped):
                moment = stage("moment", lambda: network_moment(task, first), (task, first))
                return OneStepVariance(sample.size, float(moment))
            if bias is not None:
                return OneStepVariance(sample.size, gradient_moment(first, task.classes, bias))
        return BoundedDifferences(sample.size, halved=True)

    premise = Premise(
        "proved-sensitivity", "proved", "one example moves the prior's centre by at most its sensitivity"
    )
    moved = _trajectory(task, sample, descent, at, descent.work(task, sample.size))  # no step widens an error
    return [
        Centre(
            displacement,
            list(bounds if is_traced(bounds) else bounds.tolist())[steps - 1] if steps else 0.0,
            radius(steps),
            premise,
        )
        for steps, displacement in zip(at, moved, strict=True)
    ]


def measured_centres(
    task: Task, sample: Sample, descent: Descent, at: Sequence[int], distances: np.ndarray
) -> list[Centre]:
    """Return the centre after each step count in `at`, with the largest of distances[neighbour, step]."""
    worst = np.append(0, distances.max(axis=0))
    premise = Premise(
        "measured-sensitivity",
        "measured",
        "no example moves the prior's centre further than the neighbours tried did",
    )
    return [
        Centre(displacement, float(worst[steps]), BoundedDifferences(sample.size), premise)
        for steps, displacement in zip(at, _trajectory(task, sample, descent, at), strict=True)
    ]


def claimed_centre(displacement: Weights, sensitivity: float, m: int) -> Centre:
    """Take a user's word for the sensitivity of their own training."""
    premise = Premise(
        "claimed-sensitivity",
        "measured",
        "one example moves the prior's centre by at most the sensitivity claimed",
    )
    return Centre(displacement, sensitivity, BoundedDifferences(m), premise)


def shard_centres(
    task: Task, sample: Sample, descent: Descent, at: Sequence[int], shards: int, clip: float, seed: int
) -> list[Centre]:
    """Train on disjoint shards, and return their `shard_mean` after each step count in `at`."""
    inputs = shard_rows(sample.size, shards, seed), task, sample, descent, np.asarray(at)

    def average() -> Weights:
        return stack([one.displacement for one in shard_mean(descents(*inputs, "Shards"), shards, clip)])

    return [_sharded(mean, shards, clip) for mean in unstack(stage("shards", average, inputs))]


def shard_rows(m: int, shards: int, seed: Any) -> Any:
    """Return rows[shard, position]. The shards are equal, so fewer than `shards` rows are left out."""
    if not 1 <= shards <= m:
        raise NotApplicable(f"prior.shards is {shards}, but there are only {m} examples")
    return permutations(seed, "shards", m)[0, : m - m % shards].reshape(shards, -1)


def shard_mean(rounds: Iterable[Weights], shards: int, clip: float) -> list[Centre]:
    """Cut displacements[shard, step count] to norm `clip`, and average them: Delta = 2 clip / shards.

    A shard that diverges counts as 0.
    """
    total = reduce(lambda a, b: jax.tree.map(operator.add, a, b), (_sum_clipped(one, clip) for one in rounds))
    means = jax.tree.map(lambda leaf: (leaf / shards).astype(np.float32), total)
    return [_sharded(mean, shards, clip) for mean in unstack(means)]


def _sharded(mean: Weights, shards: int, clip: float) -> Centre:
    sensitivity = 2 * clip / shards * (1 + RELATIVE_ALLOWANCE) + PATH_ALLOWANCE * clip
    premise = Premise(
        "shards", "proved", "the prior's centre is a mean of clipped displacements from disjoint shards"
    )
    return Centre(mean, sensitivity, BoundedDifferences(shards, halved=True), premise)


def _sum_clipped(trained: Weights, clip: float) -> Weights:
    """Sum over the shards, in float64 unless it is traced."""
    xp: Any = jnp if is_traced(trained) else np
    wide = jax.tree.map(lambda leaf: xp.asarray(leaf, np.float64 if xp is np else None), trained)
    squares = sum(xp.square(leaf).reshape(*leaf.shape[:2], -1).sum(-1) for leaf in jax.tree.leaves(wide))
    factors = xp.where(xp.isfinite(squares), clip / xp.sqrt(xp.maximum(squares, clip**2)), 0)
    with jax.default_matmul_precision("highest"):
        return jax.tree.map(lambda leaf: xp.einsum("st,st...->t...", factors, xp.nan_to_num(leaf)), wide)


def _trajectory(
    task: Task, sample: Sample, descent: Descent, at: Sequence[int], work: float = math.inf
) -> list[Weights]:
    inputs = np.arange(sample.size), task, sample, descent, np.asarray(at)
    return unstack(stage("steps", lambda: descended(*inputs, work), inputs))

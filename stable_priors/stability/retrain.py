"""Train on S and on its neighbours in step, and record how far apart they are.

The neighbours share S in memory: a neighbour's loss is the batch's, plus a correction for two examples.
Until a batch has held its row, a neighbour is S's own run, exactly and at almost no cost.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.devices import place
from stable_priors._runtime.parts import ITEMS, sharding, side_by_side
from stable_priors._runtime.programs import compiled
from stable_priors._runtime.weights import Weights, add
from stable_priors._util.progress import track
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent, State, mean_loss
from stable_priors.models.tasks import Task
from stable_priors.stability.layout import Layout
from stable_priors.stability.neighbours import Neighbours, correction

_PAUSES = 16  # for the progress bar


class _Runs(NamedTuple):
    """A group in training. Neighbours lie along [turn, lane]: turns run in order, and lanes at once."""

    on_sample: State
    states: State
    parted: jax.Array  # whether a batch has held the neighbour's row yet
    distances: jax.Array  # [turn, lane, step, array of weights]


def retrain(
    task: Task, sample: Sample, descent: Descent, neighbours: Neighbours, layout: Layout
) -> NDArray[np.floating[Any]]:
    """Return the distance from S's weights as [neighbour, step, array of weights], inf once diverged."""
    count = len(neighbours.row)
    slots = _arrange(count, layout)
    dtype = jax.tree.leaves(task.initial)[0].dtype
    distances = np.zeros((count, descent.steps, len(jax.tree.leaves(task.initial))), dtype)
    pauses = np.unique(np.linspace(0, descent.steps, _PAUSES + 1).astype(np.int32))
    stretches = [(group, first, last) for group in slots for first, last in pairwise(pauses)]
    start, advance = compiled(_start, layout.work), compiled(_advance, layout.work, donate_argnames="runs")
    for group, first, last in track(stretches, "Neighbours"):
        if first == 0:
            members = place(neighbours.take(np.minimum(group, count - 1)), None, ITEMS)
            runs = start(task, descent, members)
        runs = jax.block_until_ready(advance(runs, first, last, task, sample, descent, members, layout))
        if last == descent.steps:
            distances[group[group < count]] = np.asarray(runs.distances)[group < count]
            del runs
    distances[np.isnan(distances)] = np.inf
    return distances


def _arrange(count: int, layout: Layout) -> NDArray[np.intp]:
    """Number the slots [group, turn, lane], with few beyond `count`, which are padding."""
    devices = jax.device_count()
    each = -(-count // devices)
    groups = -(-each // layout.held)
    turns = -(-each // (groups * layout.lanes))
    lanes = -(-each // (groups * turns)) * devices
    return np.arange(groups * turns * lanes).reshape(groups, turns, lanes)


def _start(task: Task, descent: Descent, members: Neighbours) -> _Runs:
    start, slots, leaves = descent.start(task), members.row.shape, jax.tree.leaves(task.initial)
    distances = jnp.zeros((*slots, descent.steps, len(leaves)), leaves[0].dtype)
    return _placed(_Runs(start, _repeat(start, slots), jnp.zeros(slots, bool), distances))


def _advance(
    runs: _Runs,
    first: jax.Array,
    last: jax.Array,
    task: Task,
    sample: Sample,
    descent: Descent,
    members: Neighbours,
    layout: Layout,
) -> _Runs:
    """Take steps `first` to `last` - 1 on S and on every neighbour of the group."""

    def step(index: jax.Array, runs: _Runs) -> _Runs:
        batch, seen = descent.batch(jnp.arange(sample.size), index), sample.at(index)
        loss = partial(mean_loss, task, seen, batch, chunk=layout.chunk)

        def gradient(state: State, task: Task, seen: Sample, batch: jax.Array) -> Weights:
            weights = add(task.initial, state.displacement)
            return jax.grad(partial(mean_loss, task, seen, batch, chunk=layout.chunk))(weights)

        common = gradient(runs.on_sample, task, seen, batch)
        on_sample = descent.update(task, runs.on_sample, common, loss)

        def follow(state: State, parted: jax.Array, neighbour: Neighbours, uncorrected: Weights) -> Any:
            extra = partial(correction, task, seen, batch, neighbour)
            corrected = add(uncorrected, jax.grad(extra)(add(task.initial, state.displacement)))
            state = descent.update(task, state, corrected, lambda weights: loss(weights) + extra(weights))
            parted |= (batch == neighbour.row).any()
            state = jax.tree.map(partial(jnp.where, parted), state, on_sample)
            gaps = jax.tree.leaves(jax.tree.map(jnp.subtract, state.displacement, on_sample.displacement))
            return state, parted, jnp.stack([jnp.linalg.norm(gap.ravel()) for gap in gaps])

        def turn(lanes: tuple[State, jax.Array, Neighbours]) -> Any:
            states, parted, _ = lanes
            gradients = _repeat(common, parted.shape)
            if descent.steps > 1:
                each = partial(side_by_side, gradient, states, task, seen, batch)
                gradients = jax.lax.cond(parted.any(), each, lambda: gradients)
            return jax.vmap(follow)(*lanes, gradients)

        states, parted, distances = jax.lax.map(turn, (runs.states, runs.parted, members))
        return _Runs(on_sample, states, parted, runs.distances.at[:, :, index].set(distances))

    with jax.default_matmul_precision("highest"):
        return _placed(jax.lax.fori_loop(first, last, step, runs))


def _repeat(values: Any, shape: tuple[int, ...]) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*shape, *jnp.shape(leaf))), values)


def _placed(runs: _Runs) -> _Runs:
    """Split the lanes over the devices, and give each device S's run and every distance."""
    whole, split = sharding(), sharding(None, ITEMS)
    return jax.lax.with_sharding_constraint(runs, _Runs(whole, split, split, whole))  # type: ignore[arg-type]

"""What the set-aside slice says about the current weights. It is all that shapes a step and its noise."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.weights import Weights, add, size
from stable_priors._util.optional import known
from stable_priors.data.sample import Sample
from stable_priors.data.trees import Tree, take
from stable_priors.descent.chunks import chunk_size, numbers_per_example
from stable_priors.models.inputs import is_real
from stable_priors.models.tasks import Task
from stable_priors.trajectory.outputs import Outputs, outputs_of
from stable_priors.trajectory.plan import Plan
from stable_priors.trajectory.shaping import Grams, Shaping, grams_of, shaping_of

_MEMORY, _HALF_MEMORY = 0.8, 6  # the most of the Gram matrices that a step keeps; the step that keeps half
_MOST_PROBES, _FEWEST_PROBES = 300, 12  # gradients behind one step's Gram matrices
_PROBED_WEIGHTS = 2**24  # in all of them together
_WATCHED = 512  # rows on which a step's reach is measured
_OUTLIER = 3  # times the median length of an input
COPIES_A_STEP = 2  # deformed copies of the slice


class Slice(NamedTuple):
    """Rows that the bound does not count."""

    rows: Sample  # as [chunk, probe, row]
    watched: Sample
    longest: Any  # an input that is longer counts for less
    copies: Tree | None  # deformed inputs, as [copy, chunk, probe, row]

    @classmethod
    def of(cls, task: Task, rows: Sample, copies: Tree | None = None) -> "Slice":
        """Lay the rows out for the probes. A few may be left over."""
        probes = min(
            int(np.clip(_PROBED_WEIGHTS // size(task.initial), _FEWEST_PROBES, _MOST_PROBES)), rows.size
        )
        width = rows.size // probes
        at_once = max(
            n for n in range(1, probes + 1) if probes % n == 0 and (n == 1 or n * width <= chunk_size(task))
        )
        layout = np.arange(probes * width).reshape(-1, at_once, width)
        median = float(np.median(_lengths(rows.x)))
        laid_out = None if copies is None else take(copies, (slice(None), layout))
        watched = rows.take(np.arange(min(rows.size, _WATCHED)))
        return cls(rows.take(layout), watched, np.float32(_OUTLIER * median or math.inf), laid_out)

    def work(self, task: Task) -> int:
        """About how many numbers one step computes from the slice."""
        chunks, probes, rows = self.rows.y.shape[:3]
        passes = 1 if self.copies is None else 2 + COPIES_A_STEP
        return chunks * probes * (size(task.initial) + passes * rows * numbers_per_example(task))


class Survey(NamedTuple):
    weights: Weights
    outputs: Outputs
    longest: Any
    grams: Grams
    shaping: Shaping
    pull: Weights | None  # the gradient that draws deformed copies towards their originals' outputs

    @property
    def gain(self) -> jax.Array:
        """gain A^2 g is a damped natural gradient."""
        return self.shaping.gain * self.outputs.gain


@jax.default_matmul_precision("highest")
def survey(
    task: Task, aside: Slice, plan: Plan, displacement: Weights, earlier: Grams, step: Any, key: jax.Array
) -> Survey:
    weights = add(task.initial, displacement)
    count = math.prod(aside.rows.y.shape[:3])
    first, latest = (batch_outputs(task, at, aside.watched.x) for at in (task.initial, weights))
    outputs = outputs_of(task, first, latest, aside.watched, plan.output_clip, 1 / count)

    def probed(rows: Sample, key: jax.Array) -> Weights:
        keys = jax.random.split(key, rows.size)
        return pulled_back(
            task, weights, rows.x, aside.longest, lambda o: jax.vmap(outputs.probe)(o, rows.y, keys)
        )

    keys = jax.random.split(jax.random.fold_in(key, step), aside.rows.y.shape[:2])
    grams = summed(lambda chunk: grams_of(finite(jax.vmap(probed)(*chunk))), (aside.rows, keys))
    grams = jax.tree.map(lambda gram: jnp.nan_to_num(gram / count, posinf=0, neginf=0), grams)
    memory = jnp.minimum(jnp.float32(step) / jnp.float32(step + _HALF_MEMORY), _MEMORY)
    grams = jax.tree.map(lambda old, new: memory * old + (1 - memory) * new, earlier, grams)
    shaping = shaping_of(grams, count, plan.directions, plan.is_shaped)
    pull = None if plan.consistency is None else _pull(task, aside, plan, weights, outputs, step)
    return Survey(weights, outputs, aside.longest, grams, shaping, pull)


def _pull(task: Task, aside: Slice, plan: Plan, weights: Weights, outputs: Outputs, step: Any) -> Weights:
    def of_chunk(chunk: tuple[Sample, Tree]) -> Weights:
        rows, copies = chunk
        targets = batch_outputs(task, weights, rows.x)
        return summed(
            lambda x: pulled_back(
                task, weights, x, aside.longest, lambda o: jax.vmap(outputs.disagreement)(o, targets, rows.y)
            ),
            copies,
        )

    turn = (COPIES_A_STEP * step + jnp.arange(COPIES_A_STEP)) % len(jax.tree.leaves(aside.copies)[0])
    rows = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 1, 3), aside.rows)
    copies = jax.tree.map(lambda leaf: jax.lax.collapse(leaf[turn], 2, 4).swapaxes(0, 1), aside.copies)
    trust = jnp.minimum(3 * jnp.float32(step) / jnp.float32(plan.steps), 1)  # early outputs mean little
    weight = known(plan.consistency) * trust / (COPIES_A_STEP * math.prod(rows.y.shape[:2]))
    return finite(jax.tree.map(lambda leaf: weight * leaf, summed(of_chunk, (rows, copies))))


def batch_outputs(task: Task, weights: Weights, x: Tree) -> jax.Array:
    return jax.vmap(task.apply, (None, 0))(weights, x).astype(jnp.float32)


def pulled_back(
    task: Task, weights: Weights, x: Tree, longest: Any, cotangents: Callable[[jax.Array], jax.Array]
) -> Weights:
    """Sum the rows' gradients, given a function from their outputs to the gradients in those."""
    outputs, backward = jax.vjp(lambda weights: batch_outputs(task, weights, x), weights)
    return backward(cotangents(outputs) * counts_for(x, longest)[:, None])[0]


def counts_for(x: Tree, longest: Any) -> jax.Array:
    """Each row's weight. A gradient grows with its input, so one wild row would otherwise set a fold's."""
    return jnp.minimum(longest / jax.vmap(_length)(x), 1)


def summed(function: Callable[[Any], Any], items: Any) -> Any:
    """Add up a function of each item along a leading axis, one at a time."""
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, jax.tree.map(lambda leaf: leaf[0], items)))
    return jax.lax.scan(lambda total, item: (add(total, function(item)), None), zeros, items)[0]


def finite(vector: Weights) -> Weights:
    """Return the vector, or zeros if any of it is not finite."""
    is_finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(vector)]).all()
    return jax.tree.map(lambda leaf: jnp.where(is_finite, leaf, 0), vector)


def _length(x: Tree) -> jax.Array:
    """The Euclidean length of one input's real arrays."""
    reals = (leaf.astype(jnp.float32) for leaf in jax.tree.leaves(x) if is_real(leaf))
    return jnp.sqrt(sum((jnp.sum(leaf * leaf) for leaf in reals), jnp.float32(0)))


_lengths = jax.jit(jax.vmap(_length))

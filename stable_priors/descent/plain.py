"""The one gradient descent, used on S, its neighbours, folds and shards.

It carries the displacement from the initial weights: subtracting two float32 weight vectors would lose
a small distance. Steps are summed with Kahan's compensation, so rounding does not pile up with their
number. Products run at full float32 precision, which accelerators do not give by default.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from stable_priors._runtime.devices import place, spread_rounds
from stable_priors._runtime.keys import permutations
from stable_priors._runtime.optimisers import updates
from stable_priors._runtime.parts import sharding
from stable_priors._runtime.programs import compiled
from stable_priors._runtime.weights import Weights, add, size, squared_norm, stack
from stable_priors._util.progress import track
from stable_priors.data.sample import Sample
from stable_priors.data.shards import Shards, held
from stable_priors.descent.chunks import chunk_size, losses, numbers_per_example
from stable_priors.models.tasks import Task
from stable_priors.settings.tables import DescentSettings, Schedule

Objective = Callable[[Weights], jax.Array]  # from weights to a batch's mean training loss

_NUMBERS_PER_WEIGHT = 16  # that an update computes

OPTIMISERS: dict[str, Callable[[Any], optax.GradientTransformation]] = {
    "sgd": optax.sgd,
    "momentum": partial(optax.sgd, momentum=0.9),
    "adam": optax.adam,
    "adagrad": optax.adagrad,
    "rmsprop": optax.rmsprop,
    "lion": partial(optax.lion, weight_decay=0.0),
}


class State(NamedTuple):
    displacement: Weights
    optimiser: optax.OptState
    excess: Weights  # what rounding has added to the displacement, taken back at the next step


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Descent:
    """A descent over n rows, with its batches fixed in advance and independently of the data."""

    learning_rate: float
    weight_decay: float
    batches: NDArray[np.int32] | None  # [step, position among the n rows]; None is the full batch
    steps: int = field(metadata={"static": True})
    optimiser: str | optax.GradientTransformation = field(metadata={"static": True})
    schedule: Schedule = field(default="constant", metadata={"static": True})

    @classmethod
    def plan(
        cls,
        settings: DescentSettings,
        n: int,
        seed: int,
        optimiser: optax.GradientTransformation | None = None,
    ) -> "Descent":
        """Cut a run of reshuffled epochs into batches. An Optax `optimiser` replaces the named one."""
        batches = None
        if settings.batch_size is not None and settings.batch_size < n:
            used = settings.steps * settings.batch_size
            order = permutations(seed, "batch order", n, used // n + 1).ravel()
            batches = order[:used].reshape(settings.steps, settings.batch_size)
        chosen = optimiser or settings.optimiser
        return cls(
            settings.learning_rate, settings.weight_decay, batches, settings.steps, chosen, settings.schedule
        )

    def start(self, task: Task) -> State:
        zeros = jax.tree.map(jnp.zeros_like, task.initial)
        return State(zeros, self._transformation().init(task.initial), zeros)

    @property
    def is_plain(self) -> bool:
        """Whether each step is known to be minus the learning rate times the gradient."""
        return isinstance(self.optimiser, str) and (self.optimiser, self.schedule) == ("sgd", "constant")

    def work(self, task: Task, n: int) -> int:
        """About how many numbers the whole descent computes."""
        return self.steps * step_work(task, n if self.batches is None else self.batches.shape[1])

    def batch(self, rows: jax.Array, step: jax.Array) -> jax.Array:
        """The rows that step number `step`, counted from 0, uses."""
        return rows if self.batches is None else rows[jnp.asarray(self.batches)[step]]

    def update(
        self, task: Task, state: State, gradient: Weights, objective: Objective | None = None
    ) -> State:
        """Take one step, given the batch's mean gradient. A line search also needs the `objective`."""
        weights = add(task.initial, state.displacement)
        decayed = jax.tree.map(lambda g, w: g + self.weight_decay * w, gradient, weights)
        extras = {}
        if objective is not None and not isinstance(self.optimiser, str):

            def penalised(weights: Weights) -> jax.Array:
                return objective(weights) + self.weight_decay / 2 * squared_norm(weights)

            extras = {"value": penalised(weights), "grad": decayed, "value_fn": penalised}
        change, optimiser = updates(self._transformation(), decayed, state.optimiser, weights, **extras)
        change = jax.tree.map(jnp.subtract, change, state.excess)
        moved = add(state.displacement, change)
        excess = jax.tree.map(lambda new, old, step: (new - old) - step, moved, state.displacement, change)
        return State(moved, optimiser, excess)

    def _transformation(self) -> optax.GradientTransformation:
        if not isinstance(self.optimiser, str):
            return self.optimiser
        cosine = optax.cosine_decay_schedule(self.learning_rate, max(self.steps, 1))
        rate = cosine if self.schedule == "cosine" else self.learning_rate
        return OPTIMISERS[self.optimiser](rate)


@jax.jit
def trajectory(rows: jax.Array, task: Task, sample: Sample, descent: Descent, at: jax.Array) -> Weights:
    """Train on `rows` of the sample alone, and stack the displacements after each step count in `at`.

    `at` is ascending, and at most `descent.steps`.
    """

    def step(index: jax.Array, state: State) -> State:
        objective = partial(mean_loss, task, sample.at(index), descent.batch(rows, index))
        return descent.update(
            task, state, jax.grad(objective)(add(task.initial, state.displacement)), objective
        )

    def stretch(state: State, span: tuple[jax.Array, jax.Array]) -> tuple[State, Weights]:
        state = jax.lax.fori_loop(*span, step, state) if descent.steps else state
        return state, state.displacement

    with jax.default_matmul_precision("highest"):
        return jax.lax.scan(stretch, descent.start(task), (jnp.append(0, at[:-1]), at))[1]


def descended(
    rows: Any, task: Task, sample: Any, descent: Descent, at: Any, work: float = math.inf
) -> Weights:
    """Return a `trajectory` to the host. If the sample is dealt out, the devices share each batch."""
    inputs = rows, task, (sample := held(sample)), descent, np.asarray(at)
    if isinstance(sample, Shards):
        return jax.device_get(compiled(trajectory, work, out_shardings=sharding())(*place(inputs)))
    return jax.device_get(compiled(trajectory, work)(*inputs))


def descents(
    rows: Any, task: Task, sample: Sample, descent: Descent, at: Any, label: str
) -> Iterator[Weights]:
    """Train on each row of `rows`, and yield the trajectories, a few at a time and stacked."""
    if (read := held(sample)) is sample:
        return spread_rounds(trajectory, rows, task, sample, descent, np.asarray(at), label=label)
    # Not side by side: a line search on one device would ask for rows that the others do not wait to send.
    return (stack([descended(one, task, read, descent, at)]) for one in track(rows, label))


def step_work(task: Task, rows: int) -> int:
    """About how many numbers one step on this many rows computes."""
    return rows * numbers_per_example(task) + _NUMBERS_PER_WEIGHT * size(task.initial)


def mean_loss(
    task: Task, sample: Sample, rows: jax.Array, weights: Weights, chunk: int | None = None
) -> jax.Array:
    """Return the mean training loss over `rows`. It and its gradient hold one chunk in memory at a time."""

    @partial(jax.checkpoint, prevent_cse=False)
    def total_loss(part: tuple[jax.Array, jax.Array]) -> jax.Array:
        rows, counted = part
        return jnp.sum(losses(task, weights, sample.take(rows)), where=counted)

    return jax.lax.map(total_loss, in_chunks(rows, chunk or chunk_size(task))).sum() / len(rows)


def in_chunks(rows: jax.Array, chunk: int) -> tuple[jax.Array, jax.Array]:
    """Lay `rows` out as equal chunks of at most `chunk`, and mark the entries that are not padding.

    The first row pads the last chunk, so no other row of the sample is ever read.
    """
    chunks = -(-len(rows) // chunk)
    width = -(-len(rows) // chunks)
    padded = jnp.append(rows, jnp.repeat(rows[:1], chunks * width - len(rows)))
    return padded.reshape(chunks, width), (jnp.arange(chunks * width) < len(rows)).reshape(chunks, width)

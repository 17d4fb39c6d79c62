"""The loop that makes a trajectory, and that checks a stored one step by step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from stable_priors._runtime.checksums import checksum
from stable_priors._runtime.devices import place
from stable_priors._runtime.keys import stream
from stable_priors._runtime.parts import ITEMS
from stable_priors._runtime.programs import compiled
from stable_priors._runtime.weights import Weights, size
from stable_priors._util.memo import memo
from stable_priors._util.progress import track
from stable_priors.bounds.epsilon import theorem6_epsilon
from stable_priors.data.sample import Sample
from stable_priors.data.shards import dealt
from stable_priors.models.tasks import Task
from stable_priors.trajectory.neighbours import Folds, neighbours
from stable_priors.trajectory.plan import USUAL_STEPS, Plan
from stable_priors.trajectory.release import release
from stable_priors.trajectory.shaping import no_grams
from stable_priors.trajectory.survey import Slice, Survey, survey
from stable_priors.trajectory.update import advance, start

COLUMNS = ("step", "distance", "sigma", "leak", "shortened", "sensitivity", "epsilon")


class Trajectory(NamedTuple):
    displacement: Weights  # of the last weights
    releases: NDArray[np.float32]  # gain A y for each step, which is y in the weights' own units
    table: pd.DataFrame  # a row of `COLUMNS` for each step
    mismatch: float = 0.0  # of a stored y from the one that is due, at worst, in standard deviations

    @property
    def leak(self) -> float:
        return math.fsum(self.table.leak)


@dataclass(frozen=True)
class Walk:
    """A trajectory that is ready to be taken."""

    task: Task
    sample: Sample
    parts: list[NDArray[Any]]  # where each fold's examples stand in the sample
    aside: Slice
    plan: Plan
    seed: int

    @property
    def sigma(self) -> float:
        """The noise. A is scaled so that it is the same at every step."""
        return float(np.float32(self.plan.noise / math.sqrt(sum(map(len, self.parts)))))

    def take(self) -> Trajectory:
        """Descend. Each release is a stage of its own, so an interrupted run goes on from its last."""
        due = self._releaser()
        inputs = checksum((self.task, self.sample, self.parts, self.aside, self.plan)).tobytes().hex()
        name = f"{self.plan!r} on {inputs} from seed {self.seed}"
        return self._follow(lambda at, step: memo(f"release {step} of {name}", lambda: due(at, step)))

    def retrace(self, releases: NDArray[np.float32]) -> Trajectory:
        """Follow stored releases, and work out each step again from the weights that they lead to.

        Nothing that is recomputed from the sample moves the weights, so rounding does not build up.
        """
        if releases.shape != (expected := (self.plan.steps, size(self.task.initial))):
            raise ValueError(f"the stored releases have shape {releases.shape}, and not {expected}")
        due, mismatches = self._releaser(), [0.0]

        def stored(at: Survey, step: int) -> dict[str, Any]:
            found = due(at, step)
            distance = self._compiled(_apart)(at, releases[step], found["release"])
            mismatches.append(float(distance) / self.sigma)
            return found | {"release": releases[step]}

        return self._follow(stored)._replace(mismatch=float(np.max(mismatches)))

    @cached_property
    def _compiled(self) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Compiles what does not read the sample."""
        return partial(compiled, work=USUAL_STEPS * self.aside.work(self.task))

    def _releaser(self) -> Callable[[Survey, int], dict[str, Any]]:
        task, shards, key = place(self.task), dealt(self.sample), stream(self.seed, "releases")
        folds = place(Folds.of(self.parts, self.task, self.plan), ITEMS)

        def due(at: Survey, step: int) -> dict[str, Any]:
            means = neighbours(task, shards, folds, self.plan, at, step)
            y, leak, distance = release(means, self.sigma, key, step)
            return {
                "release": np.asarray(self._compiled(_in_weights)(at, y)),
                "leak": leak,
                "distance": distance,
            }

        return due

    @threadpool_limits.wrap(1, "blas")  # after each eigendecomposition, its threads would spin on XLA's cores
    def _follow(self, released: Callable[[Survey, int], dict[str, Any]]) -> Trajectory:
        task, aside = jax.device_put((self.task, self.aside))
        plan, key, rows = self.plan, stream(self.seed, "probes"), []
        state, releases = start(task, plan), np.zeros((plan.steps, size(task.initial)), np.float32)
        grams = no_grams(task.initial)
        for step in track(range(plan.steps), "Trajectory"):
            at = self._compiled(survey)(task, aside, plan, state.displacement, grams, np.int32(step), key)
            made, grams = released(at, step), at.grams
            releases[step] = made["release"]
            state, factor = self._compiled(advance)(task, aside, plan, at, state, made["release"])
            rows.append(
                (step + 1, made["distance"], self.sigma, made["leak"], factor, *self._worst_case(step))
            )
        displacement, rows = jax.device_get((state.displacement, rows))
        table = pd.DataFrame(np.array(rows, float).reshape(-1, len(COLUMNS)), columns=COLUMNS)
        return Trajectory(displacement, releases, table.astype({"step": int}))

    def _worst_case(self, step: int) -> tuple[float, float]:
        """How far one example can move a clipped step's mean, and Theorem 6's epsilon of the steps so far."""
        if self.plan.clip is None or self.plan.local_steps > 1:
            return math.nan, math.nan
        sizes = [len(part) for part in self.parts]
        sensitivity = 2 * self.plan.clip / (len(sizes) * min(sizes))
        return sensitivity, float(
            theorem6_epsilon(math.sqrt(step + 1) * sensitivity / self.sigma, sum(sizes))
        )


@jax.default_matmul_precision("highest")
def _in_weights(at: Survey, y: jax.Array) -> jax.Array:
    return at.gain * ravel_pytree(at.shaping(ravel_pytree(at.weights)[1](y)))[0]


@jax.default_matmul_precision("highest")
def _apart(at: Survey, one: jax.Array, other: jax.Array) -> jax.Array:
    """The distance between the y of two releases."""
    difference = at.shaping(ravel_pytree(at.weights)[1]((one - other) / at.gain), -1)
    return jnp.where((one == other).all(), 0, jnp.linalg.norm(ravel_pytree(difference)[0]))

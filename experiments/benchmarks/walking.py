"""A trajectory's step, with all its neighbours and its shaping, against one plain gradient over S."""

from functools import partial

import jax
import numpy as np

import stable_priors as sp
from experiments.benchmarks.timing import Timing, repeated, with_jax
from stable_priors.descent.chunks import losses
from stable_priors.trajectory.survey import summed

STEPS = 16
CHUNKS = (500, 2000)


def step_and_gradient(m: int, side: int, hidden: tuple[int, ...]) -> tuple[Timing, Timing]:
    """The step has the default folds and slice, and its share of the walk's start and end."""
    random = np.random.default_rng(0)
    sample = sp.data.Sample(random.random((m, side, side), np.float32), random.integers(10, size=m))
    task = sp.models.task("mlp", sample, hidden=hidden)
    walk, _ = with_jax(partial(sp.priors.trajectory, task, sample, steps=STEPS))

    @jax.jit
    @jax.default_matmul_precision("highest")
    def gradient(weights: dict[str, jax.Array], chunks: sp.data.Sample) -> dict[str, jax.Array]:
        return summed(lambda rows: jax.grad(lambda at: losses(task, at, rows).sum())(weights), chunks)

    def seconds(chunk: int) -> float:
        chunks = jax.device_put(sample.take(np.arange(m).reshape(-1, chunk)))
        return repeated(lambda: jax.block_until_ready(gradient(task.initial, chunks)), 3)

    return walk.each_of(STEPS), Timing(min(map(seconds, CHUNKS)))

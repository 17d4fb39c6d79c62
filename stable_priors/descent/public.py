"""`descend`: the one gradient descent, as a stage for a user's own script."""

import inspect
from typing import Any

import jax
import numpy as np
import optax

from stable_priors._runtime.checksums import is_tracing
from stable_priors._runtime.memory import make_room_for_programs
from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.programs import MODEST, compiled
from stable_priors._runtime.weights import Weights
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent, trajectory
from stable_priors.models.tasks import Task
from stable_priors.settings.parsing import parse
from stable_priors.settings.tables import DescentSettings


@off_mesh
def descend(
    task: Task,
    sample: Sample,
    optimiser: optax.GradientTransformation,
    *,
    steps: int,
    batch_size: int | None = None,
    seed: Any = 0,
) -> Weights:
    """Train on a sample, and return the displacement from `task.initial`. It works under `jit` and `vmap`.

    Subtracting two sets of float32 weights would lose a small distance, so compare displacements instead.

    Args:
        task: The model and its training loss, from `sp.models.task`.
        sample: The examples to train on.
        optimiser: Any Optax optimiser, line searches included.
        steps: How many to take.
        batch_size: Examples in each, from reshuffled epochs. By default, all of them.
        seed: Fixes the batches, which ignore the data.
    """
    if not isinstance(optimiser, optax.GradientTransformation):
        raise ValueError(f"optimiser must be an Optax optimiser, such as optax.adam(0.01), got {optimiser!r}")
    task.require_fits(sample)
    make_room_for_programs()
    settings = parse(DescentSettings, {"steps": steps, "learning_rate": 1.0, "batch_size": batch_size})
    descent = Descent.plan(settings, sample.size, seed, optimiser)
    inputs = jax.device_put((np.arange(sample.size), task, sample, descent))
    work = max(descent.work(task, sample.size), MODEST)  # which counts the body of a loop only once
    # Under a user's own jit or vmap, each call's optimiser may close over tracers, so it is not kept.
    program = inspect.unwrap(trajectory) if is_tracing(inputs) else compiled(trajectory, work)
    return jax.tree.map(lambda leaf: leaf[0], program(*inputs, np.array([steps])))

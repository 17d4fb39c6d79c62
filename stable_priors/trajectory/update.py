"""From a release to the next weights. It is given no gradient, loss or leak, so it cannot depend on them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from stable_priors._runtime.optimisers import updates
from stable_priors._runtime.weights import Weights, add
from stable_priors.descent.plain import OPTIMISERS
from stable_priors.models.tasks import Task
from stable_priors.trajectory.plan import Plan
from stable_priors.trajectory.survey import Slice, Survey, batch_outputs, counts_for, finite


class State(NamedTuple):
    displacement: Weights
    optimiser: optax.OptState


def start(task: Task, plan: Plan) -> State:
    """Refuse an optimiser that needs more than a direction, its own state and the weights."""
    zeros, optimiser = jax.tree.map(jnp.zeros_like, task.initial), _optimiser(plan)
    state = optimiser.init(task.initial)
    try:
        jax.eval_shape(lambda *arguments: updates(optimiser, *arguments), zeros, state, task.initial)
    except TypeError as error:
        raise ValueError(
            "a trajectory's optimiser gets only the noisy release, its own state and the weights; this one "
            f"asks for more, such as the training loss, whose leak would not be paid for ({error})"
        ) from error
    return State(zeros, state)


@jax.default_matmul_precision("highest")
def advance(
    task: Task, aside: Slice, plan: Plan, at: Survey, state: State, release: jax.Array
) -> tuple[State, Any]:
    """Take the optimiser's step, shortened if it changes the slice's outputs too much; and say by what."""
    direction = finite(ravel_pytree(at.weights)[1](release))
    decayed = jax.tree.map(lambda leaf, w: leaf + plan.weight_decay * w, direction, at.weights)
    change, optimiser = updates(_optimiser(plan), decayed, state.optimiser, at.weights)
    change, (x, y) = finite(jax.tree.map(lambda leaf: plan.local_steps * leaf, change)), aside.watched
    before, after = (batch_outputs(task, weights, x) for weights in (at.weights, add(at.weights, change)))
    changes = jnp.nan_to_num(jax.vmap(at.outputs.change)(before, after, y), nan=jnp.inf)
    moved = jnp.mean(changes * counts_for(x, aside.longest) ** 2, where=jnp.isfinite(before).all(1))
    factor = jnp.nan_to_num(jnp.minimum(plan.local_steps * jnp.sqrt(plan.reach / moved), 1))
    return State(
        jax.tree.map(lambda d, leaf: d + factor * leaf, state.displacement, change), optimiser
    ), factor


def _optimiser(plan: Plan) -> optax.GradientTransformation:
    return OPTIMISERS[plan.optimiser](plan.rate) if isinstance(plan.optimiser, str) else plan.optimiser

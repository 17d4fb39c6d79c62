"""How much work one example is, and so how many to push through the model at once."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import subjaxprs

from stable_priors._runtime.devices import is_cpu, widening
from stable_priors._runtime.weights import Weights
from stable_priors.data.sample import Sample
from stable_priors.models.convolutions import with_matrix_convolutions
from stable_priors.models.tasks import Task

_NUMBERS_IN_FLIGHT = 2**25  # on a CPU; an accelerator wants far more
_FEWEST, _MOST = 8, 1024  # examples in a chunk; only the most is widened


def losses(task: Task, weights: Weights, batch: Sample) -> jax.Array:
    return jax.vmap(task.training_loss, in_axes=(None, 0, 0))(weights, *batch)


def chunk_size(task: Task, most: int = _MOST) -> int:
    """How many examples to push through the model at once. Free memory plays no part, so runs repeat."""
    wider = widening()
    return int(np.clip(_NUMBERS_IN_FLIGHT * wider // numbers_held(task), _FEWEST, most * wider))


def chunk_on_cpu(task: Task) -> int:
    """A CPU's chunk, on any device. Work whose draws follow its chunks is cut by this."""
    return int(np.clip(_NUMBERS_IN_FLIGHT // numbers_per_example(task), _FEWEST, _MOST))


def numbers_held(task: Task) -> int:
    """How many more numbers a gradient's program computes for each further example in its batch."""
    return _numbers_each(task, rewrite=False)


def numbers_per_example(task: Task) -> int:
    """The same as on a CPU, with its convolutions' patches, so that no device changes a default."""
    return _numbers_each(task, rewrite=not is_cpu())


def _numbers_each(task: Task, rewrite: bool) -> int:
    def numbers(examples: int) -> int:
        x = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((examples, *leaf.shape), leaf.dtype), task.example)
        real = jax.tree.leaves(task.initial)[0].dtype
        y = jax.ShapeDtypeStruct((examples, *task.targets), np.int32 if task.classes else real)
        return _numbers_computed(_batch_gradient.trace(shapes, Sample(x, y), rewrite).jaxpr.jaxpr)

    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)), task)
    with jax.default_matmul_precision(None):  # or each precision would trace it again
        return max(numbers(3) - numbers(2), 1)


@partial(jax.jit, static_argnames="rewrite")  # only ever traced, and the traces are cached
@jax.default_matmul_precision("highest")  # as descents run, whose convolutions hold the most
def _batch_gradient(task: Task, batch: Sample, rewrite: bool) -> Weights:
    task = replace(task, apply=with_matrix_convolutions(task.apply)) if rewrite else task
    return jax.grad(lambda weights: losses(task, weights, batch).sum())(task.initial)


@lru_cache(1024)
def _numbers_computed(program: Any) -> int:
    outputs = sum(math.prod(output.aval.shape) for equation in program.eqns for output in equation.outvars)
    return outputs + sum(map(_numbers_computed, subjaxprs(program)))

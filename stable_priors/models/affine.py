"""Find a model's last layer: arrays in which its outputs are affine, once all the others are held fixed."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from stable_priors.models.program import variables
from stable_priors.models.tasks import Task

_LINEAR = {
    *("add", "sub", "neg", "reduce_sum", "convert_element_type", "copy"),
    *("reshape", "squeeze", "broadcast_in_dim", "transpose", "concatenate", "slice", "pad"),
}
_BILINEAR = {"dot_general", "conv_general_dilated", "mul"}


def affine_arrays(task: Task) -> list[bool]:
    """Mark such a set among the leaves of the weights, taking the last used first. It reads only the code."""
    jaxpr = jax.make_jaxpr(task.apply)(task.initial, task.example).jaxpr
    leaves, chosen = jaxpr.invars[: len(jax.tree.leaves(task.initial))], list[Any]()
    used = dict.fromkeys(atom for equation in jaxpr.eqns[::-1] for atom in variables(equation.invars))
    for leaf in filter(set(leaves).__contains__, used):
        if _reached(jaxpr, [*chosen, leaf]) is not None:
            chosen.append(leaf)
    return [leaf in chosen for leaf in leaves]


def _reached(jaxpr: Any, sources: Sequence[Any]) -> set[Any] | None:
    """Return the variables that depend on the sources, or None unless all are affine in them, in float32."""
    reached = set(sources)
    for equation in jaxpr.eqns:
        name, moves = equation.primitive.name, [_is_in(atom, reached) for atom in equation.invars]
        if not any(moves):
            continue
        if name == "jit":
            inner = equation.params["jaxpr"].jaxpr
            moving = [one for one, moved in zip(inner.invars, moves, strict=True) if moved]
            if _reached(inner, moving) is None:
                return None
        elif not (
            name in _LINEAR
            or (name in _BILINEAR and sum(moves) == 1 and _is_unrounded(equation))
            or (name == "div" and not moves[1])
        ):
            return None
        if any(output.aval.dtype != jnp.float32 for output in equation.outvars):
            return None
        reached.update(equation.outvars)
    return reached


def _is_in(atom: Any, reached: set[Any]) -> bool:
    return not reached.isdisjoint(variables([atom]))


def _is_unrounded(product: Any) -> bool:
    """A product that names its own algorithm may round its operands."""
    return isinstance(product.params.get("precision"), tuple | None)

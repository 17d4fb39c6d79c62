"""On a CPU, run a model's convolutions as matrix products.

There XLA's own convolution is many times slower inside `scan`, and with weights for each example. An
accelerator keeps it, since that is what reaches cuDNN.

Winograd's form is faster still, but it rounds a sum that is exactly zero, as on a blank part of an image, to
either side. So it serves only a posterior's training and a built-in model's draws, and only if no jump
follows. Descents and fixed predictors keep the plain sums, and so does any derivative at full precision.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp

from stable_priors._runtime.devices import is_cpu, unfused
from stable_priors._runtime.weights import Weights
from stable_priors.data.trees import Tree
from stable_priors.models.program import bind, downstream, nested, run, variables
from stable_priors.models.winograd import winograd

Convolve = Callable[[jax.Array, jax.Array], jax.Array]

_WIDE = 16  # channels
_LARGE = 144  # outputs in each channel, which repay the transform of a kernel that serves one example
# Operations that turn a small error into a small error, and calls, whose own operations decide.
_CONTINUOUS = {
    *("add", "sub", "neg", "mul", "max", "min", "abs", "square", "tanh", "logistic", "erf", "erfc"),
    *("reduce_sum", "reduce_max", "reduce_window_sum", "reduce_window_max"),
    *("reshape", "transpose", "slice", "squeeze", "broadcast_in_dim", "concatenate", "pad"),
    *("dot_general", "conv_general_dilated", "jit", "custom_jvp_call"),
}
_ARE_DRAWN = jax.make_user_context(False)  # JAX keeps the traces that are made under it apart


def for_drawn_weights(apply: Callable[[Weights, Tree], jax.Array]) -> Any:
    """Return the same function, with leave to round its convolutions more freely."""

    def drawn(weights: Weights, x: Tree) -> jax.Array:
        with _ARE_DRAWN(True):
            return apply(weights, x)

    return drawn


def with_suited_convolutions(apply: Callable[[Weights, Tree], jax.Array]) -> Any:
    """Return the same function, with convolutions in the form that suits the device when it is traced."""
    rewritten = with_matrix_convolutions(apply)
    return lambda weights, x: (rewritten if is_cpu() else apply)(weights, x)


def with_matrix_convolutions(apply: Callable[[Weights, Tree], jax.Array]) -> Any:
    """Return the same function, with each plain convolution at its top level rewritten."""

    def rewritten(weights: Weights, x: Tree) -> jax.Array:
        program = jax.make_jaxpr(lambda weights, x: apply(weights, x))(weights, x)
        known = bind(program, jax.tree.leaves((weights, x)))
        return run(program.jaxpr.eqns, known, program.jaxpr.outvars, partial(_rewrite, program.jaxpr))[0]

    return rewritten


def _rewrite(program: Any, equation: Any, operation: Callable[..., Any], operands: list[Any]) -> Any:
    is_pool = equation.primitive.name == "reduce_max" and len(equation.params["axes"]) > 1
    if _is_plain(equation):
        return _convolved(equation, operands, program)
    if is_pool and _ARE_DRAWN.value and jax.default_matmul_precision.value is None:
        return _largest(operands[0], equation.params["axes"])
    return operation(*operands)


def _convolved(equation: Any, operands: list[Any], program: Any) -> jax.Array:
    settings = equation.params
    image_axes, kernel_axes, result_axes = settings["dimension_numbers"]
    image = operands[0].transpose(image_axes[0], *image_axes[2:], image_axes[1])  # batch, space, channel
    kernel = operands[1].transpose(*kernel_axes[2:], kernel_axes[1], kernel_axes[0])  # space, in, out
    image = jnp.pad(image, ((0, 0), *settings["padding"], (0, 0)))
    sides = [equation.outvars[0].aval.shape[axis] for axis in result_axes[2:]]

    def window(image: jax.Array, offsets: dict[int, int]) -> jax.Array:
        """What one position of the kernel meets, along the spatial axes named."""
        starts, ends, strides = [0] * image.ndim, list(image.shape), [1] * image.ndim
        for axis, offset in offsets.items():
            start, stride = offset * settings["rhs_dilation"][axis], settings["window_strides"][axis]
            starts[axis + 1], ends[axis + 1] = start, start + (sides[axis] - 1) * stride + 1
            strides[axis + 1] = stride
        return jax.lax.slice(image, starts, ends, strides)

    def product(image: jax.Array, kernel: jax.Array, first_axis: int) -> jax.Array:
        positions = itertools.product(*map(range, kernel.shape[:-2]))
        patches = jnp.concatenate([window(image, dict(enumerate(at, first_axis))) for at in positions], -1)
        return jnp.matmul(patches, kernel.reshape(-1, kernel.shape[-1]), precision=settings["precision"])

    def by_patches(image: jax.Array, kernel: jax.Array) -> jax.Array:
        return product(image, kernel, 0)

    def by_rows(image: jax.Array, kernel: jax.Array) -> jax.Array:
        """With no gradient to keep the patches for, a product for each row of the kernel copies far less."""
        return reduce(jnp.add, (window(product(image, row, 1), {0: at}) for at, row in enumerate(kernel)))

    def with_derivative(convolve: Convolve) -> Convolve:
        def derivative(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
            result, change = jax.jvp(by_patches, primals, tangents)
            return result, unfused(jnp.copy, change)  # so that the backward pass transposes a finished array

        wrapped = jax.custom_jvp(convolve)
        wrapped.defjvp(derivative)
        return wrapped

    later = program.replace(eqns=downstream(program.eqns, equation.outvars))
    may_tile, is_loose = _ARE_DRAWN.value and _is_continuous(later), settings["precision"] is None
    if may_tile and _suits_tiles(equation):
        convolve = winograd if is_loose else with_derivative(winograd)
    elif kernel.ndim > 3 and kernel.shape[-2] >= _WIDE and settings["window_strides"][0] == 1:
        convolve = with_derivative(by_rows)
    elif may_tile and is_loose and any(map(_suits_tiles, later.eqns)):
        convolve = with_derivative(by_patches)
    else:
        convolve = by_patches
    result = convolve(image, kernel)
    placed = jnp.moveaxis(result, range(result.ndim), (result_axes[0], *result_axes[2:], result_axes[1]))
    return placed.astype(equation.outvars[0].aval.dtype)


def _is_plain(equation: Any) -> bool:
    if equation.primitive.name != "conv_general_dilated":
        return False
    settings = equation.params
    groups = (settings["feature_group_count"], settings["batch_group_count"], *settings["lhs_dilation"])
    return set(groups) == {1} and all(side >= 0 for pair in settings["padding"] for side in pair)


def _suits_tiles(equation: Any) -> bool:
    if not _is_plain(equation):
        return False
    settings, arrays = equation.params, [atom.aval for atom in (*equation.invars, *equation.outvars)]
    _, kernel, result = (
        [array.shape[axis] for axis in axes]
        for array, axes in zip(arrays, settings["dimension_numbers"], strict=True)
    )
    is_3x3 = kernel[2:] == [3, 3] and {*settings["window_strides"], *settings["rhs_dilation"]} == {1}
    is_large = min(kernel[:2]) >= _WIDE and math.prod(result[2:]) >= _LARGE
    return is_3x3 and is_large and all(array.dtype == jnp.float32 for array in arrays)


def _is_continuous(program: Any) -> bool:
    steps = ((step.primitive.name, step.invars) for part in nested(program) for step in part.eqns)
    return all(name in _CONTINUOUS or (name == "div" and not variables(read[1:])) for name, read in steps)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _largest(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    return x.max(axes)


@_largest.defjvp
def _by_selection(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """JAX's own rule multiplies by this mask, which XLA hands to a slow kernel."""
    largest = _largest(primals[0], axes)
    chosen = primals[0] == jnp.expand_dims(largest, axes)
    return largest, tangents[0].sum(axes, where=chosen) / chosen.sum(axes, largest.dtype)

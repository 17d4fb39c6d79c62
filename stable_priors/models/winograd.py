"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray 2016), which takes a quarter of the products.

The kernel and each tile of the image are multiplied at 6 x 6 points, as polynomials are. Rounding is then
relative to a tile's largest entries, and a NaN fills its tiles, but no two images mix.

The transform and the product are primitives whose derivatives are those primitives again. The transposes
that JAX would derive for them are several times slower.
"""

import math
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from numpy.typing import NDArray

from stable_priors._runtime.devices import unfused

_TILE, _POINTS = 4, 6  # along each axis
_FINITE = (0, 3 / 4, -3 / 4, 3 / 2, -3 / 2)  # the sixth point is infinity


def _values(terms: int) -> NDArray[np.float64]:
    """The matrix from a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_FINITE, terms, increasing=True), np.eye(terms)[-1]])


_MATRICES = {"image": np.linalg.inv(_values(_POINTS)).T, "kernel": _values(3), "result": _values(_TILE)}


def winograd(image: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolve images [batch, height, width, in] with a kernel [3, 3, in, out], unpadded and at stride 1."""
    sides = image.shape[1:3]
    image = _transform.bind(image, of="image", sides=sides, back=False)
    kernel = _transform.bind(jnp.moveaxis(kernel, 2, 0), of="kernel", sides=(3, 3), back=False)
    products = _product.bind(image, kernel, axes=("ti", "io", "to"))  # tile, in and out
    return _transform.bind(products, of="result", sides=(sides[0] - 2, sides[1] - 2), back=True)


@partial(jax.jit, static_argnames=("of", "sides", "back"))
def _transformed(x: jax.Array, *, of: str, sides: tuple[int, int], back: bool) -> jax.Array:
    """Map planes [count, *sides, channels] to [points, count * tiles, channels]. `back` is the transpose."""
    matrix, channels = _MATRICES[of], x.shape[-1]
    rows, columns = _tiles(of, sides)
    if not back:
        x = unfused(partial(_spread, matrix, 1, rows), x)
        x = _spread(matrix, 3, columns, x)
        return x.transpose(2, 4, 0, 1, 3, 5).reshape(_POINTS**2, -1, channels)

    def first(x: jax.Array) -> jax.Array:
        x = x.reshape(_POINTS, _POINTS, -1, rows, columns, channels).transpose(2, 3, 0, 4, 1, 5)
        return _gather(matrix, 3, x)

    x = unfused(partial(_gather, matrix, 1), unfused(first, x))
    return x.reshape(x.shape[0], x.shape[1] * _TILE, -1, channels)[:, : sides[0], : sides[1]]


def _transformed_shape(x: Any, *, of: str, sides: tuple[int, int], back: bool) -> Any:
    tiles = math.prod(_tiles(of, sides))
    shape = (x.shape[1] // tiles, *sides) if back else (_POINTS**2, x.shape[0] * tiles)
    return jax.core.ShapedArray((*shape, x.shape[-1]), x.dtype)


def _tiles(of: str, sides: tuple[int, int]) -> list[int]:
    return [math.ceil((side - _MATRICES[of].shape[1]) / _TILE) + 1 for side in sides]


def _spread(matrix: NDArray[Any], axis: int, tiles: int, x: jax.Array) -> jax.Array:
    """Turn an axis of positions into two, of tiles and of points."""
    width, span = matrix.shape[1], (tiles - 1) * _TILE + 1
    x = _padded(x, axis, 0, span + width - 1 - x.shape[axis])
    entries = [jax.lax.slice_in_dim(x, at, at + span, _TILE, axis) for at in range(width)]
    return _mixed(matrix.T, axis, entries)


def _gather(matrix: NDArray[Any], axis: int, x: jax.Array) -> jax.Array:
    """Turn axes of tiles and of points into those of tiles and of positions in them. Tiles may overlap."""
    blocks = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % _TILE))).reshape(_POINTS, -1, _TILE)
    points = [jax.lax.index_in_dim(x, at, axis + 1, keepdims=False) for at in range(_POINTS)]
    last = blocks.shape[1] - 1
    parts = (_padded(_mixed(blocks[:, at], axis, points), axis, at, last - at) for at in range(last + 1))
    return reduce(jnp.add, parts)


def _mixed(matrix: NDArray[Any], axis: int, arrays: list[jax.Array]) -> jax.Array:
    """Combine the arrays by each column of the matrix, along a new axis after `axis`."""
    shape = [-1 if at == axis + 1 else 1 for at in range(arrays[0].ndim + 1)]
    terms = zip(matrix.astype(arrays[0].dtype), arrays, strict=True)
    return reduce(jnp.add, (row.reshape(shape) * jnp.expand_dims(x, axis + 1) for row, x in terms))


def _padded(x: jax.Array, axis: int, before: int, after: int) -> jax.Array:
    return jnp.pad(x, [(before, after) if at == axis else (0, 0) for at in range(x.ndim)])


def _multiplied(left: jax.Array, right: jax.Array, *, axes: tuple[str, str, str]) -> jax.Array:
    """Multiply stacks of matrices. The one with the result's rows goes first, so that none is copied."""
    operands = sorted(zip(axes, (left, right), strict=False), key=lambda pair: axes[2][0] not in pair[0])
    (first, left), (second, right) = operands
    return jnp.einsum(f"...{first},...{second}->...{axes[2]}", left, right, precision="highest")


def _multiplied_shape(left: Any, right: Any, *, axes: tuple[str, str, str]) -> Any:
    sizes = dict(zip(axes[0] + axes[1], left.shape[-2:] + right.shape[-2:], strict=True))
    return jax.core.ShapedArray((*left.shape[:-2], *(sizes[axis] for axis in axes[2])), left.dtype)


def _transform_each(operands: Any, mapped: Any, *, back: bool, **settings: Any) -> tuple[jax.Array, int]:
    """Under `vmap` there are just more planes."""
    source, target = (1, 0) if back else (0, 1)
    x = jnp.moveaxis(operands[0], mapped[0], source)
    result = _transform.bind(jax.lax.collapse(x, source, source + 2), back=back, **settings)
    return result.reshape(*result.shape[:target], x.shape[source], -1, *result.shape[target + 1 :]), target


def _multiply_each(operands: Any, mapped: Any, *, axes: tuple[str, str, str]) -> tuple[jax.Array, int]:
    """Under `vmap` a shared kernel meets more tiles, and in any other case there are more products."""
    size = next(x.shape[at] for x, at in zip(operands, mapped, strict=True) if at is not None)
    if "io" in axes[:2] and mapped[shared := axes.index("io")] is None:
        tiles = jnp.moveaxis(operands[1 - shared], mapped[1 - shared], -3)
        order = (axes[1 - shared], "io", axes[2])
        result = _product.bind(jax.lax.collapse(tiles, -3, -1), operands[shared], axes=order)
        return result.reshape(*tiles.shape[:-1], -1), tiles.ndim - 3
    both = (batching.bdim_at_front(x, at, size) for x, at in zip(operands, mapped, strict=True))
    return _product.bind(*(x.swapaxes(0, 1) for x in both), axes=axes), 1


def _primitive(name: str, function: Any, shape: Any, each: Any) -> Primitive:
    primitive = Primitive(name)
    primitive.def_impl(function)
    primitive.def_abstract_eval(shape)
    mlir.register_lowering(primitive, mlir.lower_fun(function, multiple_results=False))
    batching.primitive_batchers[primitive] = each
    return primitive


_transform = _primitive("winograd_transform", _transformed, _transformed_shape, _transform_each)
_product = _primitive("winograd_product", _multiplied, _multiplied_shape, _multiply_each)
ad.deflinear2(_transform, lambda x, _, *, back, **settings: [_transform.bind(x, back=not back, **settings)])
ad.defbilinear(
    _product,
    lambda change, _, right, *, axes: _product.bind(change, right, axes=axes[::-1]),
    lambda change, left, _, *, axes: _product.bind(change, left, axes=(axes[2], *axes[:2])),
)

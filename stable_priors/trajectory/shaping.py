"""The matrix A that whitens a gradient before noise is added, for arrays of any shape.

An array's covariance is taken to be the Kronecker product of its Gram matrices along each axis, as in Shampoo
(Gupta, Koren and Singer 2018). With its eigenvalues lam, A is sqrt(lam) / (lam + damping) in its eigenbasis.
So strong directions are whitened, and little of the leak goes on faint ones. A is a continuous function
of the Gram matrices, whichever eigenvectors a device finds.
"""

import math
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.weights import Weights

Grams = list[list[Any]]  # for each array and each of its axes; only the diagonal, of a long one

_LONGEST_AXIS = 1024
_LEAST_DAMPING, _MANY_ROWS = 0.3, 3000  # divided by the rows, since few rows miss the faint directions
_FAINTEST = 0.01  # of the damping: added to each eigenvalue, so that A has an inverse
_STILL = 1e-4  # of all the arrays' norms: what one counts as, if the slice gives it no gradient


class Whitening(NamedTuple):
    """A for one array."""

    bases: list[jax.Array | None]
    factors: jax.Array

    def __call__(self, array: jax.Array, power: int) -> jax.Array:
        rotated = _along_axes(array.reshape(self.factors.shape), self.bases, 0)
        return _along_axes(rotated * self.factors**power, self.bases, 1).reshape(array.shape)


class Shaping(NamedTuple):
    """A, scaled so that one example's shaped gradient should have length 1."""

    arrays: list[Whitening]
    gain: jax.Array  # gain A^2 is a damped inverse of the covariance

    def __call__(self, vector: Weights, power: int = 1) -> Weights:
        """Multiply by A, or by a power of it."""
        leaves, structure = jax.tree.flatten(vector)
        return jax.tree.unflatten(
            structure, (one(leaf, power) for one, leaf in zip(self.arrays, leaves, strict=True))
        )


def axes_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """View an array as a matrix, and split each side that is too long to decompose."""

    def split(side: int) -> tuple[int, ...]:
        last = max(n for n in range(1, _LONGEST_AXIS + 1) if side % n == 0)
        return () if side == 1 else (side,) if last == 1 else (*split(side // last), last)

    return (*split(math.prod(shape[:-1])), *split(math.prod(shape[-1:]))) or (1,)


def grams_of(gradients: Weights) -> Grams:
    """Sum the Gram matrices of gradients that are stacked on a leading axis."""

    def gram(tensors: jax.Array, axis: int) -> jax.Array:
        rows = jnp.moveaxis(tensors, axis, 0).reshape(tensors.shape[axis], -1)
        return rows @ rows.T if len(rows) <= _LONGEST_AXIS else (rows * rows).sum(1)

    tensors = [leaf.reshape(len(leaf), *axes_of(leaf.shape[1:])) for leaf in jax.tree.leaves(gradients)]
    return [[gram(one, axis) for axis in range(1, one.ndim)] for one in tensors]


def no_grams(like: Weights) -> Grams:
    sides = [axes_of(leaf.shape) for leaf in jax.tree.leaves(like)]
    return [[np.zeros((n, n) if n <= _LONGEST_AXIS else n, np.float32) for n in axes] for axes in sides]


def shaping_of(grams: Grams, rows: int, directions: Any, is_shaped: bool) -> Shaping:
    """Return A for Gram matrices that are means over `rows`. Unless `is_shaped`, it is a number."""
    spectra = [_spectrum(one if is_shaped else [_diagonal(gram) for gram in one]) for one in grams]
    squares = [jnp.ones_like(values) for _, values in spectra]
    if is_shaped:
        squares = _squared_factors(
            [values for _, values in spectra], directions, _LEAST_DAMPING / min(rows, _MANY_ROWS)
        )
    trace = sum(jnp.sum(square * values) for square, (_, values) in zip(squares, spectra, strict=True))
    gain = jnp.where(trace > 0, trace, 0)  # if the slice has no gradient at all, nothing moves
    scale = jnp.where(trace > 0, 1 / trace, 0)
    arrays = zip(spectra, squares, strict=True)
    return Shaping([Whitening(bases, jnp.sqrt(scale * square)) for (bases, _), square in arrays], gain)


def _squared_factors(spectra: list[jax.Array], directions: Any, least: float) -> list[jax.Array]:
    """Damp each array by the same part of its eigenvalues' norm, so that sum lam A^2 is `directions`."""
    norms = jnp.stack([jnp.linalg.norm(values.ravel()) for values in spectra])
    norms = norms + _STILL * norms.sum() + 1e-30

    def squares(log_damping: jax.Array) -> list[jax.Array]:
        pairs = zip(spectra, jnp.exp(log_damping) * norms, strict=True)
        return [(lam + _FAINTEST * damping) / (lam + damping) / (lam + damping) for lam, damping in pairs]

    def halved(_: Any, ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        middle = (ends[0] + ends[1]) / 2
        is_low = sum(map(jnp.vdot, squares(middle), spectra)) > directions
        return jnp.where(is_low, middle, ends[0]), jnp.where(is_low, ends[1], middle)

    return squares(jax.lax.fori_loop(0, 24, halved, (jnp.log(jnp.float32(least)), jnp.float32(0)))[1])


def _spectrum(grams: list[jax.Array]) -> tuple[list[jax.Array | None], jax.Array]:
    """Return each axis's eigenvectors, and the eigenvalues of the whole array's covariance."""
    pairs = [jnp.linalg.eigh(gram) if gram.ndim == 2 else (gram, None) for gram in grams]
    first, *others = (jnp.maximum(values, 0) for values, _ in pairs)
    shares = (values / (values.sum() + 1e-30) for values in others)
    return [basis for _, basis in pairs], reduce(lambda a, b: jnp.tensordot(a, b, 0), shares, first)


def _diagonal(gram: jax.Array) -> jax.Array:
    return jnp.diagonal(gram) if gram.ndim == 2 else gram


def _along_axes(tensor: jax.Array, bases: list[jax.Array | None], side: int) -> jax.Array:
    for axis, basis in enumerate(bases):
        if basis is not None:
            tensor = jnp.moveaxis(jnp.tensordot(tensor, basis, (axis, side)), -1, axis)
    return tensor

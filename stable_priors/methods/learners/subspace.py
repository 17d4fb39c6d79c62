"""Learn a ReLU network with positive coefficients, by first finding the subspace of its weights."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from stable_priors._runtime.keys import generator
from stable_priors.bounds.numerics import check_count
from stable_priors.data.sample import Sample
from stable_priors.methods.learners.network import Network, normal_equations, on_sphere, relu
from stable_priors.methods.learners.rows import Array, read, split

_MOST_SEARCHED = 2  # units: beyond this there are too many tuples to try
_RANK_TOLERANCE = 1e-12


def positive_relu(x: ArrayLike, y: ArrayLike, *, units: int, directions: int = 180, seed: int = 0) -> Network:
    """Learn y = sum_i a_i relu(w_i . x) + noise, for a_i > 0 and standard normal x.

    Half of the rows find the subspace of the w_i, and the other half fit directions in it by non-negative
    least squares (after Diakonikolas, Kane, Kontonis and Zarifis 2020).

    Args:
        x: A matrix with a row for each example.
        y: A real target for each row.
        units: The target's number of units. Up to 2, every tuple of directions is tried. Beyond that one fit
            is made over them all, and the network may have more units than this.
        directions: The size of the net that is laid in the subspace.
        seed: Fixes the halves and the net.
    """
    sample = read(x, y)
    check_count(1, units=units)
    check_count(units, directions=directions)
    units, directions = int(units), int(directions)
    if units > sample.x.shape[1]:
        raise ValueError(f"units must be at most x's {sample.x.shape[1]} columns, got {units}")
    first, second = split(sample, 0.5, seed, "the fit")
    net = _net(units, directions, seed) @ top_subspace(chow_matrix(first), units)
    design, target = _compressed(*normal_equations(second, net, relu))

    def fit(chosen: tuple[int, ...]) -> tuple[float, Array, Array]:
        coefficients, residual = nnls(design[:, chosen], target, maxiter=100 * len(chosen))
        return residual, net[list(chosen)], coefficients

    tuples = combinations(range(len(net)), units if units <= _MOST_SEARCHED else len(net))
    _, found, coefficients = min(map(fit, tuples), key=lambda fitted: fitted[0])
    return Network(found[coefficients > 0], coefficients[coefficients > 0])


def chow_matrix(sample: Sample) -> Array:
    """Return the sample's mean of y (x x' - I)."""
    x, y = sample
    return (x.T * y) @ x / len(y) - y.mean() * np.eye(x.shape[1])


def top_subspace(matrix: Array, rank: int) -> Array:
    """Return the eigenvectors of the largest eigenvalues, as rows."""
    return np.linalg.eigh(matrix).eigenvectors.T[-rank:]


def _net(dimension: int, size: int, seed: int) -> Array:
    """Return unit vectors: both on a line, evenly spaced on a circle, and otherwise random."""
    if dimension == 1:
        return np.array([[1.0], [-1.0]])
    if dimension == 2:
        angles = np.linspace(0, 2 * np.pi, size, endpoint=False)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    return on_sphere(generator(seed, "net"), size, dimension)


def _compressed(gram: Array, moment: Array) -> tuple[Array, Array]:
    """Return a square least squares problem that has these normal equations."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > _RANK_TOLERANCE * values[-1]
    roots = np.sqrt(np.where(kept, values, 0))
    return roots[:, None] * vectors.T, np.divide(moment @ vectors, roots, np.zeros_like(roots), where=kept)

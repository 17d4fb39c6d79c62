"""Alphatron: learn a known monotone link of a polynomial, with a kernel."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln

from stable_priors.bounds.numerics import (
    check_count,
    check_non_negative,
    check_positive,
    check_probability,
    round_up,
)
from stable_priors.data.limits import require_size
from stable_priors.methods.learners.rows import NORM_ROUNDING, Array, Function, predicted, read, split

_SIGMOID_SLOPE = 0.25


@dataclass(frozen=True, eq=False)
class KernelPredictor:
    """The function x -> link(features(x) . weights). Call it on a matrix of rows."""

    features: Function
    weights: Array
    link: Function
    dimension: int

    def __call__(self, x: ArrayLike) -> Array:
        return predicted(lambda rows: self.link(self.features(rows) @ self.weights), x, self.dimension)


def alphatron(
    x: ArrayLike,
    y: ArrayLike,
    *,
    degree: int,
    steps: int = 500,
    link: Function = expit,
    lipschitz: float | None = None,
    validation: float = 0.2,
    seed: int = 0,
) -> KernelPredictor:
    """Learn E[y | x] = link(a polynomial of x), whatever the distribution of x (after Goel and Klivans 2017).

    From alpha = 0, each step takes h = link(sum_i alpha_i K(., x_i)) and adds (y_i - h(x_i)) / (lipschitz m)
    to alpha_i. The h with the least squared error on the validation rows is returned.

    Args:
        x: A matrix whose rows lie in the unit ball.
        y: A target in [0, 1] for each row.
        degree: D, in the kernel K(x, x') = sum_(j <= D) (x . x')^j / (D + 1).
        steps: The number of h that are tried.
        link: A non-decreasing function into [0, 1], which acts on each entry of a NumPy array.
        lipschitz: The link's largest slope. It is needed for any link but the default, the sigmoid.
        validation: The part of the rows that picks the step. The other m rows train.
        seed: Fixes which rows those are.
    """
    sample = read(x, y)
    check_count(1, degree=degree, steps=steps)
    check_probability(validation=validation)
    if lipschitz is None and link is not expit:
        raise ValueError("a link of your own needs lipschitz, its largest slope")
    check_positive(lipschitz=(slope := _SIGMOID_SLOPE if lipschitz is None else lipschitz))
    if (norm := np.linalg.norm(sample.x, axis=1).max()) > 1 + NORM_ROUNDING:
        raise ValueError(f"x must lie in the unit ball, but a row has norm {norm:g}; scale it by a constant")
    _require_unit("y", sample.y)
    training, picking = split(sample, validation, seed, "validation")

    # Both forms give the same h. The weights are alpha in the dual one, and sum_i alpha_i psi(x_i) otherwise.
    (m, dimension), degree = training.x.shape, int(degree)
    width = min(m, math.comb(dimension + degree, degree))
    require_size("the table of the kernel's features", (sample.size, width), 8)
    is_dual = width == m
    features = partial(_kernel, training.x, degree) if is_dual else _feature_map(dimension, degree)
    trained_on, picked_on = features(training.x), features(picking.x)

    weights = best = np.zeros(width)
    least = math.inf
    for _ in range(int(steps)):
        if (error := np.mean((link(picked_on @ weights) - picking.y) ** 2)) < least:
            least, best = error, weights
        _require_unit("the link's values", fitted := link(trained_on @ weights))
        change = (training.y - fitted) / (slope * m)
        weights = weights + (change if is_dual else change @ trained_on)
    return KernelPredictor(features, best, link, dimension)


def alphatron_bound(
    m: int, validated: int, *, norm: float, steps: int, lipschitz: float = _SIGMOID_SLOPE, delta: float = 0.05
) -> float:
    """Bound E (h - E[y | x])^2 for Alphatron's h, if E[y | x] = link(<v, psi(x)>) for the kernel's psi.

    Nothing checks that model, so this is no certificate. With c = ln(3 / delta) and
    eta = (1/2 + sqrt(c / 2)) / sqrt(m), the bound is

        G^2 B^2 / T + eta (2GB + 2 + eta) + 8GB / sqrt(m) + sqrt(c / 2m) + sqrt(2 (c + ln 2T) / m')

    Args:
        m: The number of rows that train.
        validated: m', the number that pick the step.
        norm: B, which is at least the norm of v.
        steps: T.
        lipschitz: G, the link's largest slope.
        delta: The probability that the bound is allowed to be wrong.
    """
    check_count(1, m=m, validated=validated, steps=steps)
    check_non_negative(norm=norm)
    check_positive(lipschitz=lipschitz)
    check_probability(delta=delta)
    c, reach = math.log(3 / delta), lipschitz * norm
    eta = (0.5 + math.sqrt(c / 2)) / math.sqrt(m)
    training = reach**2 / steps + eta * (2 * reach + 2 + eta)
    generalising = 8 * reach / math.sqrt(m) + math.sqrt(c / (2 * m))
    picking = math.sqrt(2 * (c + math.log(2 * steps)) / validated)
    return float(round_up(training + generalising + picking))


def _kernel(centres: Array, degree: int, x: Array) -> Array:
    return np.polyval(np.full(degree + 1, 1 / (degree + 1)), x @ centres.T)


def _feature_map(dimension: int, degree: int) -> Function:
    """Return psi with psi(x) . psi(x') = K(x, x'), by the multinomial theorem."""
    from sklearn.preprocessing import PolynomialFeatures  # slow to import

    monomials = PolynomialFeatures(degree).fit(np.zeros((1, dimension)))
    log_counts = gammaln(monomials.powers_.sum(1) + 1) - gammaln(monomials.powers_ + 1).sum(1)
    return partial(_scaled, monomials.transform, np.exp(log_counts / 2) / math.sqrt(degree + 1))


def _scaled(features: Function, scales: Array, x: Array) -> Array:
    return features(x) * scales


def _require_unit(name: str, values: Array) -> None:
    if not 0 <= values.min() <= values.max() <= 1:
        raise ValueError(f"{name} must lie in [0, 1], got {values.min():g} to {values.max():g}")

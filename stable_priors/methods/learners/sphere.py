"""Gradient descent on the output layer of a random network, for inputs on the unit sphere."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad
from scipy.special import beta, eval_jacobi

from stable_priors._runtime.keys import generator
from stable_priors.bounds.numerics import check_count, check_positive
from stable_priors.methods.learners.network import Network, normal_equations, on_sphere, relu
from stable_priors.methods.learners.rows import NORM_ROUNDING, Function, read

_LOW_DEGREES = range(4)  # where the usual activations have their largest eigenvalue


def sphere_descent(
    x: ArrayLike,
    y: ArrayLike,
    *,
    units: int = 1000,
    steps: int = 500,
    activation: Function = relu,
    learning_rate: float | None = None,
    seed: int = 0,
) -> Network:
    """Descend from b = 0 on half the mean squared error of sum_i b_i activation(u_i . x) / sqrt(units).

    With uniform x, and in the limit of many units and rows, a step multiplies the residual's harmonic of
    degree j by 1 - learning_rate funk_hecke(j)^2 (after Vempala and Wilmes 2018).

    Args:
        x: A matrix whose rows are unit vectors.
        y: A real target for each row.
        units: The number of random unit vectors u_i, which stay frozen.
        steps: The number of steps, each on all the rows.
        activation: A function that acts on each entry of a NumPy array.
        learning_rate: The default is 1 over the largest funk_hecke(j)^2 up to degree 3.
        seed: Fixes the u_i.
    """
    sample = read(x, y)
    check_count(1, units=units)
    check_count(0, steps=steps, seed=seed)
    dimension, norms = sample.x.shape[1], np.linalg.norm(sample.x, axis=1)
    if (off := np.abs(norms - 1) > NORM_ROUNDING).any():
        raise ValueError(f"x must lie on the unit sphere, but row {off.argmax()} has norm {norms[off][0]:g}")
    directions = on_sphere(generator(int(seed), "frozen units"), int(units), dimension)
    gram, moment = normal_equations(sample, directions, activation)
    if not (np.isfinite(gram).all() and gram.any()):
        raise ValueError("activation must be finite on [-1, 1], and not 0 on every row")
    if learning_rate is None:
        learning_rate = max(abs(funk_hecke(j, dimension, activation)) for j in _LOW_DEGREES) ** -2
    check_positive(learning_rate=learning_rate)
    if learning_rate >= (limit := 2 * units / np.linalg.eigvalsh(gram)[-1]):
        raise ValueError(f"descent would diverge: set learning_rate below {limit:.4g}, not {learning_rate:g}")
    coefficients = np.zeros_like(moment)  # b / sqrt(units)
    for _ in range(int(steps)):
        coefficients += learning_rate / units * (moment - gram @ coefficients)
    return Network(directions, coefficients, activation)


def funk_hecke(degree: int, dimension: int, activation: Function = relu) -> float:
    """Return E activation(x_1) P(x_1), where x is uniform on the unit sphere.

    Args:
        degree: That of P, the sphere's Gegenbauer polynomial with P(1) = 1.
        dimension: The number of coordinates of x.
        activation: A function that acts on each entry of a NumPy array.
    """
    check_count(0, degree=degree)
    check_count(2, dimension=dimension)
    power = (dimension - 3) / 2  # Jacobi's form of P, unlike Gegenbauer's, does not vanish on the circle

    def integrand(angle: float) -> float:
        t = np.cos([angle])
        polynomial = eval_jacobi(degree, power, power, t) / eval_jacobi(degree, power, power, 1.0)
        return float((activation(t) * polynomial)[0]) * math.sin(angle) ** (dimension - 2)

    return float(quad(integrand, 0, math.pi, points=[math.pi / 2])[0] / beta(0.5, power + 1))

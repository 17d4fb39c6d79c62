"""A network with one hidden layer and no biases, and the least squares problem of its output layer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stable_priors.data.limits import require_size
from stable_priors.data.sample import Sample
from stable_priors.methods.learners.rows import Array, Function, batches, predicted


def relu(t: Array) -> Array:
    return np.maximum(t, 0.0)


@dataclass(frozen=True, eq=False)
class Network:
    """The function x -> sum_i coefficients[i] activation(directions[i] . x). Call it on a matrix of rows."""

    directions: Array  # unit vectors, as [unit, input]
    coefficients: Array
    activation: Function = relu

    def __call__(self, x: ArrayLike) -> Array:
        def outputs(rows: Array) -> Array:
            return self.activation(rows @ self.directions.T) @ self.coefficients

        return predicted(outputs, x, self.directions.shape[1])


def on_sphere(source: np.random.Generator, count: int, dimension: int) -> Array:
    """Draw uniform unit vectors."""
    points = source.standard_normal((count, dimension))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def normal_equations(sample: Sample, directions: Array, activation: Function) -> tuple[Array, Array]:
    """Return the sample's means of h h' and of y h, where h holds the hidden units' values."""
    units = len(directions)
    require_size(f"the Gram matrix of {units:,} units", (units, units), 8)
    gram, moment = np.zeros((units, units)), np.zeros(units)
    for batch in batches(sample.size):
        hidden = activation(sample.x[batch] @ directions.T)
        gram += hidden.T @ hidden
        moment += sample.y[batch] @ hidden
    return gram / sample.size, moment / sample.size

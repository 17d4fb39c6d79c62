"""Problems for the PAC learners, whose target f(x) = E[y | x] is known.

Each draws a sample, and gives a predictor's `error`, E (f - predictor)^2, with a `scale` to compare it to.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from stable_priors._runtime.keys import generator
from stable_priors.data.sample import Sample
from stable_priors.methods.learners.network import Network, on_sphere
from stable_priors.methods.learners.rows import Array, Function
from stable_priors.methods.learners.sphere import funk_hecke

_FRESH_ROWS = 50_000


def relu_energy(directions: Array, coefficients: Array) -> float:
    """Return E f^2 for a ReLU network f of standard normal x. The directions may have any length."""
    products = directions @ directions.T
    lengths = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    angles = np.arccos(np.clip(products / np.where(lengths > 0, lengths, 1), -1, 1))
    kernel = (lengths * np.sin(angles) + (np.pi - angles) * products) / (2 * np.pi)
    return float(coefficients @ kernel @ coefficients)


@dataclass(frozen=True)
class ReluProblem:
    """x is standard normal, and y is a ReLU network's output plus normal noise. Errors are exact."""

    target: Network
    noise: float = 0.1

    @classmethod
    def random(cls, source: np.random.Generator, units: int, dimension: int = 20) -> Self:
        return cls(Network(on_sphere(source, units, dimension), np.ones(units)))

    @classmethod
    def planar(cls, angles: Array, coefficients: Array, dimension: int = 20) -> Self:
        plane = np.column_stack([np.cos(angles), np.sin(angles)])
        return cls(Network(plane @ np.eye(2, dimension), coefficients))

    @classmethod
    def cancelling(cls) -> Self:
        """Mixed signs for which E y (x x' - I) = 0."""
        return cls.planar(np.radians([0, 90, 45, 135]), np.array([1.0, 1, -1, -1]))

    def draw(self, source: np.random.Generator, m: int) -> Sample:
        x = source.standard_normal((m, self.target.directions.shape[1]))
        return Sample(x, self.target(x) + self.noise * source.standard_normal(m))

    def error(self, network: Network) -> float:
        directions = np.concatenate([self.target.directions, network.directions])
        return relu_energy(directions, np.concatenate([self.target.coefficients, -network.coefficients]))

    @property
    def scale(self) -> float:
        return relu_energy(self.target.directions, self.target.coefficients) + self.noise**2


@dataclass(frozen=True)
class Harmonic:
    """x is uniform on the sphere, and y = x_1 ... x_degree. A ReLU network's errors are exact."""

    degree: int
    dimension: int = 8

    def target(self, x: Array) -> Array:
        return x[:, : self.degree].prod(1)

    def draw(self, source: np.random.Generator, m: int) -> Sample:
        x = on_sphere(source, m, self.dimension)
        return Sample(x, self.target(x))

    def error(self, network: Network) -> float:
        directions, coefficients = network.directions, network.coefficients
        overlap = funk_hecke(self.degree, self.dimension) * float(coefficients @ self.target(directions))
        return self.scale - 2 * overlap + relu_energy(directions, coefficients) / self.dimension

    @property
    def scale(self) -> float:
        return 1 / math.prod(self.dimension + 2 * j for j in range(self.degree))

    def limit(self, steps: int) -> float:
        """Return sqrt(error / scale) after these steps at the default rate, with endless units and rows."""
        return (1 - (funk_hecke(self.degree, self.dimension) / funk_hecke(0, self.dimension)) ** 2) ** steps


@dataclass(frozen=True)
class Bernoulli:
    """x is uniform on the sphere, and y is 1 with chance target(x). Errors are means over fresh rows."""

    target: Function
    dimension: int = 5

    @classmethod
    def two_sigmoids(cls) -> Self:
        return cls(lambda x: expit(12 * (expit(x[:, 0]) - expit(x[:, 1]))))

    @classmethod
    def product(cls) -> Self:
        return cls(lambda x: expit(8 * x[:, 0] * x[:, 1]))

    def draw(self, source: np.random.Generator, m: int) -> Sample:
        x = on_sphere(source, m, self.dimension)
        return Sample(x, (source.random(m) < self.target(x)).astype(float))

    def error(self, predict: Function) -> float:
        return float(np.mean((predict(self._fresh) - self.target(self._fresh)) ** 2))

    @property
    def scale(self) -> float:
        return float(self.target(self._fresh).var())

    @cached_property
    def _fresh(self) -> Array:
        return on_sphere(generator(0, "fresh rows"), _FRESH_ROWS, self.dimension)


Problem = ReluProblem | Harmonic | Bernoulli

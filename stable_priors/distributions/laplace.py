"""The l2-Laplace prior: density proportional to exp(-||w - centre||_2 / b) on R^p.

b = sigma / sqrt(p + 1), which gives each coordinate the variance sigma^2.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.weights import Weights, flatten, size
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import Rule
from stable_priors.bounds.theorems import Theorem5
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.protocols import Family, Location


@dataclass(frozen=True)
class LaplaceFamily(Family):
    name, title, accepts = "laplace", "l2-Laplace", (Gaussian,)

    def kl(self, posterior: Gaussian, at: Location) -> Real:
        return laplace_kl(posterior, at.only_centre(), at.sigma)

    def draw(self, fitted: Gaussian, normals: NDArray[Any], at: Location) -> tuple[NDArray[Any], float]:
        (mean, scale), sigma, p = fitted.flat(), float(at.sigma), len(normals)
        distance = np.linalg.norm(mean - flatten(at.only_centre()) + scale * normals) / sigma
        log_q = -np.sum(normals**2 / 2 + np.log(scale / sigma)) - p / 2 * math.log(2 * math.pi)
        return mean + scale * normals, log_q + _log_z(p) + math.sqrt(p + 1) * distance

    def epsilon(self, u: Real, p: int) -> Real:
        return laplace_epsilon(u, p)

    def theorem(self, m: int, u: Real, p: int) -> Rule:
        return Theorem5(m, self.epsilon(u, p))


def laplace_epsilon(u: Real, p: int) -> Real:
    """Return the D_inf sensitivity Delta / b, when the centre moves by u = Delta / sigma."""
    return u * math.sqrt(p + 1)


def laplace_kl(posterior: Gaussian, centres: Weights, sigma: Real) -> Real:
    """Bound KL(Q || P) by Jensen's inequality, with Z = b^p Gamma(p) 2 pi^(p/2) / Gamma(p/2):

    KL <= ln Z - entropy(Q) + sqrt(||mean - centre||^2 + tr V) / b
    """
    p = size(posterior.mean)
    log_ratios, divergences = posterior.scale_sums(sigma)
    # Both sides are written as their excess over Q = N(centre, sigma^2 I), which float32 can then resolve.
    excess = 2 * (divergences + log_ratios) + posterior.squared_distance(centres) / sigma**2
    at_prior = _log_z(p) - p / 2 * math.log(2 * math.pi * math.e) + math.sqrt(p * (p + 1))
    return at_prior - log_ratios + math.sqrt(p + 1) * excess / ((p + excess) ** 0.5 + math.sqrt(p))


def _log_z(p: int) -> float:
    """The log of the prior's normaliser, with the weights in units of sigma."""
    return math.lgamma(p) - math.lgamma(p / 2) + math.log(2) + p / 2 * math.log(math.pi / (p + 1))

"""A finite class of weights, its l1-Laplace prior, and a Gaussian posterior rounded onto it.

Each weight's displacement is one of 129 multiples of sigma / 2. The prior's mass is proportional to
exp(-||h - centre||_1 / b), with b = sigma / sqrt(2) and the centre clipped to the grid's box.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, xlogy

from stable_priors._runtime.weights import Weights, flatten, normal_like, size
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import Rule
from stable_priors.bounds.theorems import Theorem4
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.protocols import Family, Location, Posterior
from stable_priors.models.tasks import Task

# In units of sigma.
_SPACING = 0.5
_B = math.sqrt(0.5)
_REACH = 64  # grid points on each side of 0
_POINTS = _SPACING * np.arange(-_REACH, _REACH + 1)
_BORDERS = np.concatenate([[-np.inf], _POINTS[1:] - _SPACING / 2, [np.inf]])
_NORMALS = 2**28  # its risk needs real draws of every weight: spend about this many
_FEWEST_DRAWS = 256
_CHUNK = 2048  # weights
_TAIL = 9  # standard deviations, beyond which lies a mass of about 1e-19


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OnGrid(Posterior):
    """A Gaussian whose every draw is moved to the nearest point of the grid."""

    gaussian: Gaussian
    sigma: Real

    stream = "grid risk"

    @property
    def mean(self) -> Weights:
        return self.gaussian.mean

    def draw_weights(self, task: Task, key: jax.Array) -> Weights:
        spacing = _SPACING * self.sigma

        def draw(initial: jax.Array, mean: jax.Array, scale: jax.Array, noise: jax.Array) -> jax.Array:
            return initial + spacing * jnp.clip(jnp.round((mean + scale * noise) / spacing), -_REACH, _REACH)

        return jax.tree.map(draw, task.initial, self.mean, self.gaussian.scale, normal_like(key, self.mean))

    def at_mean(self) -> Posterior:
        return self.gaussian.at_mean()

    def draws_in_blocks(self, task: Task, draws: int) -> int:
        return min(draws, max(_NORMALS // size(task.initial), _FEWEST_DRAWS))

    def squared_distance(self, centres: Weights) -> Real:
        return self.gaussian.squared_distance(centres)


@dataclass(frozen=True)
class GridFamily(Family):
    name, title, accepts = "grid", "grid", (Gaussian,)
    is_anchored = True

    def posterior(self, fitted: Any, at: Location) -> Posterior:
        return OnGrid(fitted, at.sigma)

    def kl(self, posterior: OnGrid, at: Location) -> Real:
        return grid_kl(posterior, at.only_centre(), at.sigma)

    def smooth_kl(self, posterior: Any, at: Location) -> Real:
        return continuous_kl(getattr(posterior, "gaussian", posterior), at.only_centre(), at.sigma)

    def draw(self, fitted: Gaussian, normals: NDArray[Any], at: Location) -> tuple[NDArray[Any], float]:
        sigma = float(at.sigma)
        mean, scale, centre = (part / sigma for part in (*fitted.flat(), flatten(at.only_centre())))
        cell = np.searchsorted(_BORDERS[1:-1], mean + scale * normals)
        lower, upper = ((_BORDERS[cell + side] - mean) / scale for side in (0, 1))
        mass = np.where(lower > 0, ndtr(-lower) - ndtr(-upper), ndtr(upper) - ndtr(lower))
        inside = centre.clip(_POINTS[0], _POINTS[-1])
        ratio = np.sum(np.log(mass * _normaliser(inside)) + np.abs(_POINTS[cell] - inside) / _B)
        return sigma * _POINTS[cell], ratio if np.all(mass > 0) else math.inf

    def epsilon(self, u: Real, p: int) -> Real:
        return grid_epsilon(u, p)

    def theorem(self, m: int, u: Real, p: int) -> Rule:
        return Theorem4(m, self.epsilon(u, p), grid_log_eta(p))


def grid_epsilon(u: Real, p: int) -> Real:
    """Return the D_inf sensitivity 2 sqrt(p) Delta / b, when the centre moves by u = Delta / sigma."""
    return u * (2 * math.sqrt(p) / _B)


def grid_log_eta(p: int) -> float:
    """Bound the log of the prior's least mass from below: -ln|H| - (the box's l1 diameter) / b."""
    return -p * (math.log(len(_POINTS)) + 2 * _REACH * _SPACING / _B)


def grid_kl(posterior: OnGrid, centres: Weights, sigma: Real) -> Real:
    """Return KL(Q || P), in NumPy."""
    mean, scale, centre = (part[:, None] / sigma for part in (*posterior.gaussian.flat(), flatten(centres)))
    total = 0.0
    for start in range(0, len(mean), _CHUNK):
        part = slice(start, start + _CHUNK)
        # Only the points within _TAIL deviations of the mean hold mass that float64 can see.
        half = int(np.fmin(np.ceil(_TAIL * scale[part].max() / _SPACING) + 1, _REACH))
        nearest = np.rint(np.nan_to_num(mean[part]) / _SPACING).clip(half - _REACH, _REACH - half).astype(int)
        window = nearest + _REACH + np.arange(-half, half + 2)
        mass = np.diff(ndtr((_BORDERS[window] - mean[part]) / scale[part])).clip(min=0)
        inside = centre[part].clip(_POINTS[0], _POINTS[-1])
        energy = np.abs(_POINTS[window[:, :-1]] - inside) / _B
        total += np.sum(xlogy(mass, mass) + mass * energy) + np.log(_normaliser(inside)).sum()
    return total


def _normaliser(centre: Real) -> Real:
    """Return the sum of exp(-|point - centre| / b) over the grid: a geometric series on each side."""
    below, fraction = np.divmod(centre / _SPACING + _REACH, 1)
    rate = _SPACING / _B
    left = np.exp(-rate * fraction) * np.expm1(-rate * (below + 1))
    right = np.exp(-rate * (1 - fraction)) * np.expm1(-rate * (2 * _REACH - below))
    return (left + right) / math.expm1(-rate)


def continuous_kl(posterior: Gaussian, centres: Weights, sigma: Real) -> jax.Array:
    """The limit of `grid_kl` as the grid grows fine and wide."""

    def mean_distance(mean: jax.Array, scale: jax.Array, centre: jax.Array) -> jax.Array:
        offset = mean - centre[0]
        t = offset / (math.sqrt(2) * scale)
        return jnp.sum(scale * math.sqrt(2 / math.pi) * jnp.exp(-t * t) + offset * jax.lax.erf(t))

    distance = sum(jax.tree.leaves(jax.tree.map(mean_distance, posterior.mean, posterior.scale, centres)))
    return size(posterior.mean) * math.log(2 * _B) - posterior.entropy(sigma) + distance / (sigma * _B)

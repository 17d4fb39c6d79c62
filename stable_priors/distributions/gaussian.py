"""The diagonal Gaussian posterior, and the isotropic Gaussian prior."""

import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.programs import compiled
from stable_priors._runtime.weights import Weights, add, flatten, normal_like, size, unstack
from stable_priors._util.extensions import is_ours
from stable_priors.bounds.epsilon import theorem6_epsilon
from stable_priors.bounds.numerics import Real, namespace
from stable_priors.bounds.radii import Radius
from stable_priors.bounds.rules import CrossFitted, Rule, StableCentre
from stable_priors.bounds.theorems import Theorem6, log_prior_delta_limit
from stable_priors.distributions.member import Member
from stable_priors.distributions.point import Point
from stable_priors.distributions.protocols import DEAR, Family, Fitted, Location, Posterior, shapes
from stable_priors.models.noise import noisy_model
from stable_priors.models.tasks import Task


class Sampler(NamedTuple):
    """A Gaussian on a task's weights, with the work that all its draws share already done."""

    weights: Weights
    scale: Weights

    def draw_logits(self, task: Task, key: jax.Array, x: jax.Array) -> jax.Array:
        # Blocks are scored with plain sums, and a user's model may rest on an exact tie or a fixed filter.
        model = noisy_model(task, may_tile=bool(task.built_in) and size(noisy_model(task).noise) <= DEAR)
        return model(self.weights, self.scale, normal_like(key, model.least_noise), x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gaussian(Posterior, Fitted):
    """Independent Gaussian weights. Its formulas run in JAX to train, and in NumPy to certify.

    Args:
        mean: The displacement from the initial weights.
        scale: Standard deviations: for each array, one number or one for each weight.
    """

    mean: Weights
    scale: Weights

    def draw_weights(self, task: Task, key: jax.Array) -> Weights:
        noise = normal_like(key, self.mean)
        return jax.tree.map(
            lambda w, mean, scale, n: w + mean + scale * n, task.initial, self.mean, self.scale, noise
        )

    def draw_logits(self, task: Task, key: jax.Array, x: jax.Array) -> jax.Array:
        return self.prepared(task).draw_logits(task, key, x)

    def prepared(self, task: Task) -> Sampler:
        return compiled(sampler, size(self.mean))(self, task)

    def normals(self, task: Task) -> int:
        return size(noisy_model(task).noise)

    def at_mean(self) -> Posterior:
        return Point(self.mean)

    def fits(self, like: Weights) -> bool:
        (structure, scales), expected = shapes(self.scale), shapes(like)
        is_each = all(scale in ((), shape) for scale, shape in zip(scales, expected[1], strict=False))
        return bool(shapes(self.mean) == expected and structure == expected[0] and is_each)

    def flat(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the mean and the standard deviation of each weight, as vectors on the host."""
        scales = jax.tree.map(lambda scale, mean: np.broadcast_to(scale, mean.shape), self.scale, self.mean)
        return flatten(self.mean), flatten(scales)

    def gaussian_kl(self, at: Location) -> Real:
        if at.widths is None:
            return gaussian_kl(self, at.centres, at.sigma)
        total = 0.0
        for centre, width in unstack((at.centres, at.widths)):
            mean, scale = (jax.tree.map(operator.truediv, part, width) for part in (self.mean, self.scale))
            total += gaussian_kl(
                Gaussian(mean, scale), jax.tree.map(lambda c, w: (c / w)[None], centre, width), at.sigma
            )
        return total

    def squared_distance(self, centres: Weights) -> Real:
        """Return sum_k ||mean - centre_k||^2, for centres stacked on a leading axis."""
        parts = jax.tree.map(lambda mean, centre: ((mean[None] - centre) ** 2).sum(), self.mean, centres)
        return sum(jax.tree.leaves(parts))

    def scale_sums(self, sigma: Real) -> tuple[Real, Real]:
        """With t = ln(scale / sigma) for each weight, return sum t and sum (e^2t - 1 - 2t) / 2."""
        log_ratios, divergences = 0.0, 0.0
        for mean, scale in zip(jax.tree.leaves(self.mean), jax.tree.leaves(self.scale), strict=True):
            xp, repeats = namespace(scale, sigma), mean.size // np.size(scale)
            t = xp.log(ratio := scale / sigma)
            log_ratios += repeats * xp.sum(t)
            divergences += repeats * xp.sum(xp.maximum((ratio - 1) * (ratio + 1) / 2 - t, 0))
        return log_ratios, divergences

    def entropy(self, sigma: Real) -> Real:
        """Return the differential entropy, with the weights measured in units of sigma."""
        return self.scale_sums(sigma)[0] + size(self.mean) * math.log(2 * math.pi * math.e) / 2


@dataclass(frozen=True)
class GaussianFamily(Family):
    name, title, accepts = "gaussian", "Gaussian", (Gaussian, Member)

    def restored(self, arrays: dict[str, Any]) -> Fitted:
        return Member(arrays["variables"], None) if "variables" in arrays else Gaussian(**arrays)

    def kl(self, posterior: Posterior, at: Location) -> Real:
        return posterior.gaussian_kl(at)

    def draw(self, fitted: Gaussian, normals: NDArray[Any], at: Location) -> tuple[NDArray[Any], float]:
        (mean, scale), ratio = fitted.flat(), 0.0
        for centre, width in unstack((at.centres, at.widths)):
            unit = float(at.sigma) * (1 if width is None else flatten(width))
            offset = (mean - flatten(centre) + scale * normals) / unit
            ratio += np.sum((offset - normals) * (offset + normals) / 2 - np.log(scale / unit))
        return mean + scale * normals, ratio

    def unseen_rule(self, fold_sizes: tuple[int, ...]) -> Rule:
        # A subclass may hold each fold's prior against a different posterior.
        return (
            CrossFitted(fold_sizes) if fold_sizes[1:] and is_ours(self) else super().unseen_rule(fold_sizes)
        )

    def stable_rule(self, m: int, u: Real, p: int, radius: Radius) -> Rule:
        return StableCentre(m, u, radius)

    def theorem(self, m: int, u: Real, p: int) -> Rule:
        epsilon = theorem6_epsilon(u, m)
        return Theorem6(m, epsilon, log_prior_delta_limit(m, epsilon))


def sampler(posterior: Gaussian, task: Task) -> Sampler:
    return Sampler(add(task.initial, posterior.mean), noisy_model(task).prepared(posterior.scale))


def gaussian_kl(posterior: Gaussian, centres: Weights, sigma: Real) -> Real:
    """Return sum_k KL(Q || N(centre_k, sigma^2 I))."""
    folds = len(jax.tree.leaves(centres)[0])
    return folds * posterior.scale_sums(sigma)[1] + posterior.squared_distance(centres) / (2 * sigma**2)

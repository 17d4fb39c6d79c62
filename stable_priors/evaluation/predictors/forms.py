"""For each kind of model, how likely its posterior is to have a low margin wherever its mean errs.

A form is two functions of one number a >= 0: a margin t(a), and a probability c(a). Each is one formula, for
JAX to train on and for NumPy float64 to certify with.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from stable_priors._runtime.normals import normal
from stable_priors._runtime.weights import Weights, add
from stable_priors._util.optional import known
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.numerics import Real, namespace
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.point import Point
from stable_priors.distributions.protocols import Posterior
from stable_priors.models.affine import affine_arrays
from stable_priors.models.networks import on_sphere
from stable_priors.models.tasks import Task

_POWER_STEPS = 12
_HIDDEN, _HEAD = "hidden/kernel", "head/kernel"


@dataclass(frozen=True)
class Form:
    """Any model's last layer. Given the other weights, a difference of scores is Gaussian, so c is 1/2."""

    copies: int = 1

    name: ClassVar[str] = "last-layer"
    has_margin: ClassVar[bool] = False

    def start(self, task: Task) -> float:
        """The a that training begins at."""
        return 0.5

    def require_suited(self, task: Task, posterior: Gaussian) -> None:
        if not any(affine_arrays(task)):
            raise NotApplicable(
                "the mean predictor needs a model that ends in a linear layer, in float32, with no softmax "
                'or other function after it; predictor="fixed" takes any model'
            )

    def margin(self, weights: Weights, scale: Weights) -> Callable[[Real], Real]:
        """Return t as a function of a. It never falls."""
        return lambda a: 0 * a

    def c(self, weights: Weights, a: Real) -> Real:
        return 0.5 + 0 * a

    def scored(self, posterior: Gaussian) -> Posterior:
        """The distribution whose margins are counted."""
        return posterior

    def shipped(self, task: Task, posterior: Gaussian) -> Posterior:
        is_last, (scales, structure) = affine_arrays(task), jax.tree.flatten(posterior.scale)
        kept = [np.zeros_like(scale) if last else scale for scale, last in zip(scales, is_last, strict=True)]
        return posterior.at_mean() if all(is_last) else Gaussian(posterior.mean, structure.unflatten(kept))


class _Whole(Form):
    """A built-in model, whose inputs' norms are enforced. Its mean predictor draws nothing."""

    has_margin = True

    def require_suited(self, task: Task, posterior: Gaussian) -> None:
        pass

    def shipped(self, task: Task, posterior: Gaussian) -> Posterior:
        return posterior.at_mean()


class Linear(_Whole):
    """On inputs of norm at most 1, a difference of scores has deviation at most s: t = a s, c = Phi(a)."""

    name = "linear"

    def margin(self, weights: Weights, scale: Weights) -> Callable[[Real], Real]:
        xp = namespace(scale[_HEAD])
        variances = xp.broadcast_to(scale[_HEAD] ** 2, weights[_HEAD].shape)
        s = xp.sqrt(xp.sort(variances, axis=1)[:, -2:].sum(1).max())
        return lambda a: a * s

    def c(self, weights: Weights, a: Real) -> Real:
        return (scipy.special if namespace(a) is np else jax.scipy.special).ndtr(a)


class Spectral(_Whole):
    """A ReLU network. Each layer's noise is small, but for a probability of exp(-a^2 / 2)."""

    name = "spectral"

    def start(self, task: Task) -> float:
        return math.sqrt(2 * math.log(10 * len(task.initial)))

    def margin(self, weights: Weights, scale: Weights) -> Callable[[Real], Real]:
        layers = [
            (_spectral_norm(w), scale[name].max(), math.sqrt(w.shape[1])) for name, w in weights.items()
        ]
        radius = math.sqrt(len(weights["hidden/0/kernel"]))

        def t(a: Real) -> Real:
            growth, exact = 0 * a, 1.0  # N(s + rho) - N(s), and N(s)
            for norm, deviation, root_width in layers:
                growth, exact = growth * norm + (exact + growth) * deviation * (root_width + a), exact * norm
            return math.sqrt(2) * radius * growth

        return t

    def c(self, weights: Weights, a: Real) -> Real:
        return 1 - len(weights) * namespace(a).exp(-a * a / 2)


class Shel(_Whole):
    """One hidden layer of erf units, which is the mean of an average of sign networks."""

    name = "shel"

    def start(self, task: Task) -> float:
        return 1.5

    def require_suited(self, task: Task, posterior: Gaussian) -> None:
        if any(map(np.shape, jax.tree.leaves(posterior.scale))):
            raise NotApplicable("the mean of shel needs one variance for each layer, in prior and posterior")

    def margin(self, weights: Weights, scale: Weights) -> Callable[[Real], Real]:
        head, xp = weights[_HEAD], namespace(weights[_HEAD])
        gram = head.T @ head
        distances = xp.diag(gram)[:, None] + xp.diag(gram)[None] - 2 * gram
        deviation = xp.sqrt((distances.max() + 2 * len(head) * scale[_HEAD] ** 2) / self.copies)
        return lambda a: a * deviation

    def c(self, weights: Weights, a: Real) -> Real:
        xp = namespace(a)
        return xp.maximum(-xp.expm1(-a * a / 2), a * a / (1 + a * a))

    def scored(self, posterior: Gaussian) -> Posterior:
        return SignCopies(posterior, self.copies)

    def shipped(self, task: Task, posterior: Gaussian) -> Posterior:
        initial, mean = task.initial[_HIDDEN], posterior.mean[_HIDDEN]
        noise = posterior.scale[_HIDDEN] * math.sqrt(len(initial))  # of a unit's input
        return Point(posterior.mean | {_HIDDEN: (initial + mean) / noise - initial})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SignCopies(Posterior):
    """The mean output of independent draws of `shel`'s weights, each with signs in place of erf."""

    gaussian: Gaussian
    copies: int = field(metadata={"static": True})

    def draw_logits(self, task: Task, key: jax.Array, x: Any) -> jax.Array:
        inputs, head, deviation = self._layers(task, x)
        noise = normal(key, (self.normals(task),), inputs.dtype)
        signs = jnp.sign(inputs[None] + noise[task.classes :].reshape(self.copies, -1))
        return signs.mean(0) @ head + deviation * noise[: task.classes]

    def smooth_outputs(self, task: Task, x: Any, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """For training: a batch's outputs with Gaussians for the mean signs, and the head's deviation."""
        inputs, head, deviation = jax.vmap(lambda x: self._layers(task, x), out_axes=(0, None, None))(x)
        signs = jax.lax.erf(inputs / math.sqrt(2))
        signs += jnp.sqrt((1 - signs**2) / self.copies + 1e-6) * normal(key, signs.shape, signs.dtype)
        return (outputs := signs @ head), jnp.full_like(outputs, deviation)

    def normals(self, task: Task) -> int:
        return self.copies * len(task.initial[_HEAD]) + task.classes

    def draws_in_blocks(self, task: Task, draws: int) -> None:
        return None

    def draw_weights(self, task: Task, key: jax.Array) -> Weights:
        raise NotApplicable("an average of sign networks is not one set of the model's weights")

    def at_mean(self) -> Posterior:
        return self.gaussian.at_mean()

    def _layers(self, task: Task, x: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Return each unit's mean input over its deviation, the head, and the deviation that it adds."""
        weights, scale = add(task.initial, self.gaussian.mean), self.gaussian.scale
        hidden, head = weights[_HIDDEN], weights[_HEAD]
        x = on_sphere(x.astype(hidden.dtype), known(task.built_in).bias) / math.sqrt(len(hidden))
        return x @ hidden / scale[_HIDDEN], head, scale[_HEAD] * math.sqrt(len(head) / self.copies)


def _spectral_norm(matrix: Real) -> Real:
    """By SVD to certify. Power iteration falls short of it, so that serves only to train."""
    if namespace(matrix) is np:
        return np.linalg.norm(matrix, 2) if np.isfinite(matrix).all() else np.nan
    held, vector = jax.lax.stop_gradient(matrix), jnp.ones(matrix.shape[1], matrix.dtype)
    for _ in range(_POWER_STEPS):
        vector = held @ vector @ held
        vector /= jnp.linalg.norm(vector) + 1e-30
    return jnp.sqrt(jnp.sum((matrix @ vector) ** 2) + 1e-30)


def form_of(task: Task, copies: int) -> Form:
    forms = {"linear": Linear(), "relu": Spectral(), "shel": Shel(copies)}
    return forms.get(task.built_in.name, Form()) if task.built_in else Form()

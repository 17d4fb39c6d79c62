"""Two changes to a network's training loss that make its descent provably stable."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import optax

from stable_priors._runtime.weights import Weights, squared_norm
from stable_priors._util.refusals import NotApplicable
from stable_priors.data.trees import Tree
from stable_priors.models.losses import CappedError
from stable_priors.models.noise import noisy_model
from stable_priors.models.program import nested
from stable_priors.models.tasks import Convexity, Task

_ADVICE = "use a shards or cross-fit prior"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Clipped(Task):
    """Each example's gradient at the initial weights is cut to norm `clip`. It is good for one step."""

    clip: float = field(default=1.0, metadata={"static": True})

    def training_loss(self, weights: Weights, x: Tree, y: jax.Array) -> jax.Array:
        factor = shrinkage(squared_norm(self._factors(x, y)), self.clip)
        if self.loss is None:
            return factor * super().training_loss(weights, x, y)
        # Scaled after it is taken, so that the cut holds even if the loss has a gradient rule of its own.
        slope = jax.grad(self.output_loss)(_pull_back(self, x)[0], y)
        return jnp.vdot(factor * slope, self.apply(weights, x))

    def unit_factors(self, x: Tree, y: jax.Array) -> Weights:
        """The clipped gradient over `clip`, with each dense layer's input replaced by its norm."""
        factors = self._factors(x, y)
        return jax.tree.map(lambda f: f * shrinkage(squared_norm(factors), self.clip) / self.clip, factors)

    def _factors(self, x: Tree, y: jax.Array) -> Weights:
        logits, pull_back = _pull_back(self, x)
        return pull_back(jax.grad(self.output_loss)(logits, y))[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Linearised(Task):
    """The outputs f(w_0, x) + J(x)(w - w_0), with each Jacobian cut to Frobenius norm `clip`."""

    clip: float = field(default=1.0, metadata={"static": True})

    def training_loss(self, weights: Weights, x: Tree, y: jax.Array) -> jax.Array:
        displacement = jax.tree.map(jnp.subtract, weights, self.initial)
        logits, change = jax.jvp(lambda w: self.apply(w, x), (self.initial,), (displacement,))
        jacobian = jax.vmap(_pull_back(self, x)[1])(jnp.eye(len(logits), dtype=logits.dtype))
        change *= shrinkage(squared_norm(jacobian), self.clip)
        if isinstance(self.loss, CappedError):  # a large first output must not round the change away
            return self.loss.training_loss(change, y - logits[0])
        return optax.softmax_cross_entropy_with_integer_labels(logits + change, y)


def clipped(task: Task, clip: float) -> Task:
    _require_exact_gradients(task)
    return replace(Clipped(**vars(task), clip=clip), convexity=Convexity(first_gradient=clip))


def linearised(task: Task, clip: float) -> Task:
    _require_exact_gradients(task)
    if (convexity := linearised_convexity(task, clip)) is None:
        raise NotApplicable(
            "several proved steps need a logit for each class, or a named loss; set prior.steps = 1"
        )
    return replace(Linearised(**vars(task), clip=clip), convexity=convexity)


def linearised_convexity(task: Task, clip: float) -> Convexity | None:
    """Return the constants of the task once it is linearised, or None if its training loss has none."""
    if isinstance(task.loss, CappedError):
        return huber_convexity(clip)
    return Convexity.of_softmax(clip) if noisy_model(task).outputs == task.classes else None


def huber_convexity(radius: float) -> Convexity:
    """Huber's loss of one output affine in the weights, whose gradient has norm at most `radius`."""
    return Convexity(radius, radius, radius**2)


def _require_exact_gradients(task: Task) -> None:
    """A gradient's norm is measured and then scaled, so the backward pass must be linear, and in float32."""
    passes = task.apply, jax.grad(lambda weights, x: task.apply(weights, x).sum())
    with jax.default_matmul_precision("highest"):
        equations = [one for function in passes for one in _equations(function, task.initial, task.example)]
    if any(map(_rounds_coarsely, equations)):
        raise NotApplicable(
            f"no proof of stability allows for less than float32, such as bfloat16; {_ADVICE}"
        )
    _require_no_custom_gradient(equations, "model")


def require_exact_loss(task: Task) -> None:
    if task.loss:
        outputs = jax.ShapeDtypeStruct((noisy_model(task).outputs,), jnp.float32)
        y = jax.ShapeDtypeStruct(task.targets, jnp.int32 if task.classes else jnp.float32)
        _require_no_custom_gradient(_equations(task.loss, outputs, y), "loss")


def _equations(function: Any, *arguments: Any) -> list[Any]:
    return [equation for part in nested(jax.make_jaxpr(function)(*arguments)) for equation in part.eqns]


def _require_no_custom_gradient(equations: list[Any], owner: str) -> None:
    if any("custom_vjp" in equation.primitive.name for equation in equations):
        raise NotApplicable(f"no proof of stability covers a {owner} with a custom_vjp rule; {_ADVICE}")


def _rounds_coarsely(equation: Any) -> bool:
    dtypes = [output.aval.dtype for output in equation.outvars]
    return (
        any(jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4 for dtype in dtypes)
        or equation.primitive.name == "reduce_precision"
        or equation.params.get("precision") not in (None, (jax.lax.Precision.HIGHEST,) * 2)
    )


def _pull_back(task: Task, x: Tree) -> tuple[jax.Array, Any]:
    """Return the initial logits, and a map from their cotangent to a tree as long as the weights' gradient.

    A dense layer's gradient is an outer product, so its norm is ||input|| ||output's cotangent||. That is
    the gradient with respect to the layer's unit noise, and the outer product is never formed.
    """
    model = noisy_model(task)
    ones = jax.tree.map(lambda shape: jnp.ones((), shape.dtype), model.noise)
    zeros = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), model.noise)
    return jax.vjp(lambda noise: model.unchecked(task.initial, ones, noise, x), zeros)


def shrinkage(squared: jax.Array, clip: float) -> jax.Array:
    """The factor that cuts a vector of this squared norm to at most `clip`."""
    return clip / jnp.sqrt(jnp.maximum(squared, clip**2))

"""What a step needs of a model's outputs: the gradient that it follows, and how far they have moved."""

from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from stable_priors.data.sample import Sample
from stable_priors.data.tokens import UNLABELLED
from stable_priors.models.tasks import Task

_LONGEST = 2**0.5  # a gradient of the cross-entropy in the logits
_WIDEST_SPREAD = 4  # of the first logits; beyond it the model is sure of everything, and its probes vanish
_TYPICAL = 0.25  # what a real output's typical gradient counts as, against `output_clip`


class Outputs(Protocol):
    """Each method is about one example."""

    @property
    def gain(self) -> jax.Array:
        """What turns a gradient over the probes' covariance into a Newton step."""

    def residual(self, task: Task, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """The training loss's gradient in the outputs, cut short."""

    def probe(self, outputs: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        """A random vector with the residual's second moment. It is continuous, so other devices repeat it."""

    def disagreement(self, outputs: jax.Array, target: jax.Array, y: jax.Array) -> jax.Array:
        """The residual if the label were what the `target` outputs predict."""

    def change(self, before: jax.Array, after: jax.Array, y: jax.Array) -> jax.Array:
        """How far apart two predictions are: for near ones, their KL divergence."""


def has_logits(task: Task, outputs: int) -> bool:
    return task.per_token or outputs == task.classes


def outputs_of(
    task: Task, first: jax.Array, outputs: jax.Array, aside: Sample, clip: Any, doubt: float
) -> Outputs:
    """Read the kind of outputs off their shape, and their scale off the slice's `first` and latest ones."""
    if has_logits(task, outputs.shape[1]):
        spread = jnp.nanmedian(first.reshape(-1, task.classes).std(1))
        temperature = jnp.nan_to_num(jnp.maximum(spread / _WIDEST_SPREAD, 1), nan=1, posinf=1)
        return Logits(
            clip, jnp.float32(doubt), temperature, temperature * jax.vmap(_shares)(aside.y).max((1, 2)).mean()
        )
    gradients = jax.vmap(jax.grad(task.output_loss))(outputs, aside.y)
    unit = jnp.nan_to_num(jnp.nanmedian(jnp.linalg.norm(gradients, axis=1)), posinf=0)
    unit = jnp.where(unit > 0, unit, 1)
    is_squared_error = not task.classes and outputs.size == aside.y.size
    return Reals(clip, unit, unit if is_squared_error else jnp.ones_like(unit))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Logits:
    """A logit for each class, at one position or several. Probes draw on the model's own labels."""

    clip: jax.Array
    doubt: jax.Array  # the part of a probe's labels that are uniform, since a small slice may show no error
    temperature: jax.Array  # divides the logits in training, and changes no prediction
    gain: jax.Array

    def residual(self, task: Task, outputs: jax.Array, y: jax.Array) -> jax.Array:
        return self._cut(jax.grad(task.output_loss)(outputs / self.temperature, y), y)

    def probe(self, outputs: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        p = jax.nn.softmax(self._tempered(outputs, y))
        lengths = jnp.sqrt(jnp.maximum((p * p).sum(1, keepdims=True) - 2 * p + 1, 1e-12))  # for each label
        signs = jax.random.rademacher(key, p.shape, p.dtype)
        labels = jnp.sqrt(p + self.doubt * (1 / p.shape[1] - p)) * signs * jnp.minimum(self.clip / lengths, 1)
        return (_shares(y) * (p * labels.sum(1, keepdims=True) - labels)).ravel()

    def disagreement(self, outputs: jax.Array, target: jax.Array, y: jax.Array) -> jax.Array:
        p, sharpened = (jax.nn.softmax(self._tempered(logits, y)) for logits in (outputs, 2 * target))
        return self._cut(_shares(y) * (p - sharpened), y)

    def change(self, before: jax.Array, after: jax.Array, y: jax.Array) -> jax.Array:
        before, after = self._tempered(before, y), self._tempered(after, y)
        p, moved = (jax.nn.softmax(before) + jax.nn.softmax(after)) / 2, after - before
        return (_shares(y) * p * (moved - (p * moved).sum(1, keepdims=True)) ** 2).sum() / 2

    def _tempered(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        return outputs.reshape(y.size, -1) / self.temperature

    def _cut(self, gradient: jax.Array, y: jax.Array) -> jax.Array:
        return _cut(gradient.reshape(y.size, -1), _shares(y) * jnp.minimum(self.clip, _LONGEST)).ravel()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reals:
    """Any other outputs. They say nothing of their own error, so the slice's targets give its size."""

    clip: jax.Array
    unit: jax.Array  # the median length of a gradient in the outputs
    gain: jax.Array  # the length in the outputs that such a gradient stands for

    def residual(self, task: Task, outputs: jax.Array, y: jax.Array) -> jax.Array:
        return _cut(jax.grad(task.output_loss)(outputs, y) / self.unit, self.clip / _TYPICAL)

    def probe(self, outputs: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        return jax.random.rademacher(key, outputs.shape, outputs.dtype) / outputs.size**0.5

    def disagreement(self, outputs: jax.Array, target: jax.Array, y: jax.Array) -> jax.Array:
        return _cut((outputs - target) / self.gain, self.clip / _TYPICAL)

    def change(self, before: jax.Array, after: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.sum(((after - before) / self.gain) ** 2) / 2


def _shares(y: jax.Array) -> jax.Array:
    """Each position's part of the example's loss, as a column."""
    counted = (y.reshape(-1, 1).astype(jnp.int32) != UNLABELLED).astype(jnp.float32)
    return counted / jnp.maximum(counted.sum(), 1)


def _cut(vectors: jax.Array, length: jax.Array) -> jax.Array:
    return vectors * jnp.minimum(length / (jnp.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30), 1)

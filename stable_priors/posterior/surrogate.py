"""Differentiable estimates of a Gaussian posterior's risk."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from stable_priors._runtime.normals import normal
from stable_priors._runtime.parts import side_by_side, split
from stable_priors._runtime.weights import Weights, add, normal_like
from stable_priors.data.sample import Sample
from stable_priors.data.trees import Tree
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.models.aggregate import SignTask, class_log_probabilities
from stable_priors.models.losses import CappedError
from stable_priors.models.noise import NoisyModel, noisy_model
from stable_priors.models.tasks import Task
from stable_priors.models.tokens import by_position, mean_over_counted

_SMOOTHING = 0.35  # of the outputs' own noise, where a model's last layer does not supply it
_MARGIN_SMOOTHING = 0.1  # of the margin, which a narrow posterior would otherwise not feel
_LOSS_DRAWS = 16


class Losses(NamedTuple):
    risk: jax.Array  # estimates the certified loss
    warm_up: jax.Array  # has a slope even where that is flat
    bounded: jax.Array  # cross-entropy, cut off at a ceiling and divided by it


def surrogate_losses(
    task: Task, batch: Sample, posterior: Any, key: jax.Array, ceiling: float = 1.0, margin: Any = None
) -> Losses:
    """Return a batch's mean losses. Arrays that need real draws share one draw across the batch.

    Given the earlier layers' noise, a dense last layer's outputs are independent Gaussians. Integrating
    over those makes the estimate of the risk smooth and leaves it unbiased. Any other model's outputs get
    a little extra noise to integrate over. A sign network's losses are exact, and draw nothing.
    A `margin` is taken off the true class's score.
    """
    if isinstance(task, SignTask):
        return _aggregate_losses(task, batch, posterior, ceiling)
    noise_key, output_key = jax.random.split(key)
    smooth = getattr(posterior, "smooth_outputs", partial(_smooth_outputs, posterior))
    outputs, deviations = smooth(task, batch.x, noise_key)
    # A row whose units are all off has no noise of its own, and dividing by none would overflow the gradient.
    deviations = jnp.where(deviations > 0, deviations, jax.lax.stop_gradient(deviations.mean())) + 1e-9
    if margin is not None:
        outputs -= margin * jax.nn.one_hot(batch.y, task.classes)
        deviations = jnp.hypot(deviations, _MARGIN_SMOOTHING * margin)
    is_exact = noisy_model(task).ends_in_product
    has_own_loss = task.loss and not task.per_token and not isinstance(task.loss, CappedError)
    error = _token_error_probability if task.per_token else _error_probability

    def one(outputs: jax.Array, deviation: jax.Array, y: jax.Array, normals: jax.Array) -> Losses:
        drawn = outputs + deviation * normals[0] if is_exact else outputs
        bounded = _bounded(task.output_loss(drawn, y), ceiling)
        if isinstance(task.loss, CappedError):  # it has a slope of its own
            return Losses(task.loss(outputs + deviation * normals[0], y), task.output_loss(drawn, y), bounded)
        if has_own_loss:
            return Losses(
                _expected_loss(task, outputs, deviation, y, normals), task.output_loss(drawn, y), bounded
            )
        warm_up = task.output_loss(outputs / deviation.mean(), y)
        return Losses(error(outputs, deviation, y, normals[0]), warm_up, bounded)

    draws = _LOSS_DRAWS if has_own_loss else 1
    # With the examples on the last axis, arithmetic on a few outputs vectorises.
    normals = normal(output_key, (draws, outputs.shape[1], batch.size), outputs.dtype)
    return jax.tree.map(jnp.mean, jax.vmap(one, (-1, -1, 0, -1))(outputs.T, deviations.T, batch.y, normals))


def _smooth_outputs(posterior: Gaussian, task: Task, x: Tree, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return a batch's outputs but for their last noise, and that noise's standard deviation."""
    model, weights = noisy_model(task, may_tile=True), add(task.initial, posterior.mean)
    count = len(jax.tree.leaves(x)[0])
    noise_of = _staggered_noise(model, key, count)

    def forward(row: jax.Array, x: Tree) -> tuple[jax.Array, jax.Array]:
        noise = noise_of(row)
        if model.ends_in_product:
            return model.before_last_noise(weights, posterior.scale, noise, x)
        drawn = model.unchecked(weights, posterior.scale, noise, x)
        return drawn, drawn - task.apply(weights, x)

    outputs, deviations = jax.vmap(forward)(jnp.arange(count), x)
    if not model.ends_in_product:
        deviations = jnp.full_like(outputs, _SMOOTHING * jnp.sqrt(jnp.mean(deviations**2) + 1e-18))
    return outputs, deviations


def _staggered_noise(model: NoisyModel, key: jax.Array, count: int) -> Callable[[jax.Array], Weights]:
    """Return the map from a row's number to its normals.

    A product's normals are a window on one short stream, which moves on by one for each row. A row's own are
    independent, so the batch's mean is unbiased, and no two rows give a unit the same.
    """

    def lengthened(shape: Any, local: bool) -> Any:
        return shape.update(shape=(shape.size + count - 1,)) if local else shape

    def window(row: jax.Array, stream: jax.Array, shape: Any, local: bool) -> jax.Array:
        return jax.lax.dynamic_slice(stream, (row,), (shape.size,)).reshape(shape.shape) if local else stream

    streams = normal_like(key, jax.tree.map(lengthened, model.noise, model.local))
    return lambda row: jax.tree.map(partial(window, row), streams, model.noise, model.local)


def mean_over_chunks(
    means: Callable[[Any, Sample, jax.Array], tuple[jax.Array, jax.Array]],
    posterior: Any,
    batch: Sample,
    key: jax.Array,
    least: int,
    devices: int = 1,
) -> tuple[jax.Array, jax.Array]:
    """Average a loss and a risk over equal chunks of at least `least` examples. Only the loss has a gradient.

    Each chunk's gradient is taken at once, while its activations are in the cache. The `devices` take whole
    chunks if those go round evenly, and else share each one's rows. Neither changes a draw. `means` is a
    pytree, such as a `Partial`.
    """
    chunks = max(n for n in range(1, max(batch.size // least, 1) + 1) if batch.size % n == 0)

    if chunks == 1:
        return means(posterior, batch, key)
    fixed, parts = jax.lax.stop_gradient(posterior), (_cut(batch, chunks), jax.random.split(key, chunks))

    def sums(parts: tuple[Sample, jax.Array], means: Any, fixed: Any) -> Any:
        def accumulate(gradient: Gaussian, part: tuple[Sample, jax.Array]) -> tuple[Gaussian, Any]:
            rows = split(part[0]) if chunks % devices else part[0]
            values, own = jax.value_and_grad(means, has_aux=True)(fixed, rows, part[1])
            return add(gradient, own), values

        gradient, values = jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, fixed), parts)
        return gradient, jax.tree.map(jnp.sum, values)

    if devices == 1 or chunks % devices:
        gradient, (loss, risk) = sums(parts, means, fixed)
    else:
        each = side_by_side(sums, _cut(parts, devices), means, fixed)
        gradient, (loss, risk) = jax.tree.map(lambda leaf: leaf.sum(0), each)
    slopes = jax.tree.map(lambda slope, free, held: jnp.vdot(slope, free - held), gradient, posterior, fixed)
    return (loss + sum(jax.tree.leaves(slopes))) / chunks, risk / chunks  # the slopes' value is 0


def _cut(rows: Any, parts: int) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(parts, -1, *leaf.shape[1:]), rows)


def _aggregate_losses(task: SignTask, batch: Sample, posterior: Gaussian, ceiling: float) -> Losses:
    """The risk is the aggregate's linear loss, (1 - y F(x)) / 2, and the cross-entropy is the aggregate's."""
    weights = add(task.initial, posterior.mean)
    right = jax.vmap(lambda x, y: class_log_probabilities(weights, posterior.scale, x)[y])(*batch)
    return jax.tree.map(jnp.mean, Losses(-jnp.expm1(right), -right, _bounded(-right, ceiling)))


def _bounded(cross_entropy: jax.Array, ceiling: float) -> jax.Array:
    return jnp.minimum(cross_entropy / ceiling, 1)


def _error_probability(
    logits: jax.Array, deviation: jax.Array, y: jax.Array, normals: jax.Array
) -> jax.Array:
    """Draw the right class's logit, and integrate the others out."""
    right = jnp.arange(len(logits)) == y.astype(int)
    own = jnp.sum(logits + deviation * normals, where=right)
    below = (1 + jax.lax.erf((own - logits) / deviation / math.sqrt(2))) / 2
    return -jnp.expm1(jnp.sum(jnp.log(jnp.abs(below) + 1e-20), where=~right))


def _token_error_probability(
    logits: jax.Array, deviation: jax.Array, y: jax.Array, normals: jax.Array
) -> jax.Array:
    logits, deviation, normals = (by_position(values, y) for values in (logits, deviation, normals))
    return mean_over_counted(jax.vmap(_error_probability)(logits, deviation, y, normals), y, empty=1.0)


def _expected_loss(
    task: Task, outputs: jax.Array, deviation: jax.Array, y: jax.Array, normals: jax.Array
) -> jax.Array:
    """Average the loss over draws, with the score function's gradient: the loss itself needs no slope."""
    points = jax.lax.stop_gradient(outputs[None] + deviation[None] * normals)
    values = jax.vmap(task.certified_loss, (0, None))(points, y)
    log_density = -jnp.sum(
        ((points - outputs[None]) / deviation[None]) ** 2 / 2 + jnp.log(deviation)[None], axis=1
    )
    scores = log_density - jax.lax.stop_gradient(log_density)
    return values.mean() + jnp.sum((values - values.mean()) * scores) / (len(values) - 1)

"""Losses other than the error rate, held to [0, 1]: the named ones of regression, and a user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from stable_priors._util.optional import known
from stable_priors.bounds.numerics import namespace
from stable_priors.data.sample import Sample
from stable_priors.models.architectures import standard_promotion
from stable_priors.settings.tables import ModelSettings

Loss = Callable[[jax.Array, jax.Array], jax.Array]

_LARGEST_CAP = 2.0**41  # beyond it, a target that was cut short might not have the loss 1
_FEWEST_PROBES = 2**14
_ROUNDING = 1e-5
_FLOAT32_ALLOWANCE = 2.0**-22  # of a prediction's and a target's sizes: four roundings


@dataclass(frozen=True)
class CappedError:
    """The loss (min(|prediction - y|, cap) / cap)^power. Float32's rounding counts as error."""

    power: int
    cap: float  # in the units of the task's own targets

    @classmethod
    def of(cls, settings: ModelSettings, unit: float) -> Self:
        """Return the named loss, for targets that have been divided by `unit`."""
        if (cap := required_cap(settings) / unit) > _LARGEST_CAP:
            raise ValueError(
                f"a cap of {cap:.3g} is too large for float32 targets that are not scaled; set "
                "model.scale_targets = true, or give the targets in larger units"
            )
        return cls(known(settings.power), cap)

    def __call__(self, outputs: Any, y: Any) -> Any:
        error = abs(outputs[0] - y) + _FLOAT32_ALLOWANCE * (abs(outputs[0]) + abs(y))
        return namespace(error).minimum(error / self.cap, 1) ** self.power

    def training_loss(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """Huber's loss: it is convex, and its slope and curvature are at most 1, however far y lies."""
        return optax.huber_loss(outputs[0], y)

    def baseline(self, sample: Sample) -> float:
        """Return the risk on the sample of always predicting its median."""
        y = np.asarray(sample.rows.y, np.float64)
        return sample.mean(self(np.quantile(y, [0.5], weights=sample.shares, method="inverted_cdf"), y))


def required_cap(settings: ModelSettings) -> float:
    if settings.loss_cap is None:
        raise ValueError(
            f"the loss {settings.loss} needs a cap: the error, in the target's units, beyond which all are "
            "equally bad. Choose it without looking at the sample, and give it as --loss-cap or loss_cap="
        )
    return settings.loss_cap


def on_sample_labels(loss: Callable[..., Any], classes: NDArray[Any]) -> Loss:
    """Hand the user's loss each label itself if it is a number, and its index among the classes if not."""
    labels = classes if classes.dtype.kind in "iufb" else np.arange(len(classes))

    @standard_promotion()
    def on_sample(outputs: jax.Array, y: jax.Array) -> jax.Array:
        value = loss(outputs, jnp.asarray(labels)[y] if len(classes) else y)
        return jnp.asarray(value, outputs.dtype).reshape(())

    return on_sample


def require_bounded(loss: Loss, outputs: int, y: NDArray[Any]) -> None:
    """Refuse a loss that leaves [0, 1] on the sample's labels, against random outputs of many sizes.

    Probing cannot prove a loss bounded, so the task also clips it.
    """
    y, random = np.concatenate([y] * -(-_FEWEST_PROBES // len(y))), np.random.default_rng(0)
    probes = random.standard_normal((len(y), outputs), np.float32) * 10 ** random.uniform(-2, 4, (len(y), 1))
    try:
        values = np.asarray(jax.vmap(loss)(jnp.asarray(probes, jnp.float32), jnp.asarray(y)))
    except Exception as error:  # the user's own code
        raise ValueError(f"loss(outputs, y) must give one number for one example, in JAX: {error}") from error
    if (outside := values[(values < -_ROUNDING) | (values > 1 + _ROUNDING)]).size:
        raise ValueError(f"loss must stay in [0, 1], but it gave {outside[0]:.6g}; clip or rescale it")

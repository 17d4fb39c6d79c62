"""All that is fixed before a trajectory starts."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import optax

USUAL_STEPS = 64  # for which the programs are compiled, so that any number shares them


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """Numbers are traced, so that other values compile nothing. The settings page says what each means."""

    steps: int
    learning_rate: float
    noise: float  # in standard errors of the shaped mean gradient, as the slice predicts them
    directions: float
    output_clip: float
    reach: float
    weight_decay: float = 0.0
    consistency: float | None = None
    clip: float | None = None
    local_steps: int = field(default=1, metadata={"static": True})
    is_shaped: bool = field(default=True, metadata={"static": True})
    optimiser: str | optax.GradientTransformation = field(default="sgd", metadata={"static": True})

    def rate(self, step: Any) -> Any:
        """The learning rate rises over the first sixteenth of the steps, and falls throughout."""
        done, steps = (jnp.asarray(count, jnp.float32) for count in (step, self.steps))
        return self.learning_rate * jnp.minimum(16 * (done + 1) / steps, 1) * (1 - done / steps)


def noise_for(leak: float, steps: int, folds: int) -> float:
    """Return the noise at which the steps should leak this much in all."""
    return math.sqrt(max(steps, 1) * folds / (2 * (folds - 1) * leak))

"""A model as its author wrote it: with every array, as the model itself reads them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp

from stable_priors._runtime.weights import Weights
from stable_priors.data.trees import Tree
from stable_priors.models.architectures import Architecture, Arrays
from stable_priors.models.inputs import Example
from stable_priors.models.tasks import Apply


@dataclass(frozen=True, eq=False)
class WholeModel:
    """What stands between a posterior's weights and the model's own call.

    It is part of the certified predictor, so what is scored and what is handed over both go through it.
    """

    source: Architecture
    call: Apply  # from `arrays` and one example's features to its outputs
    frozen: Arrays = field(default_factory=dict)
    variances: tuple[str, ...] = ()  # noise can make one negative, so the model reads its absolute value
    rounded: dict[str, Any] = field(default_factory=dict)  # the dtypes that the model insists on

    @classmethod
    def of(cls, source: Architecture, call: Apply, trained: Arrays, frozen: Arrays, example: Example) -> Self:
        """Weights are drawn in float32. A model that only runs on its own bfloat16 ones rounds them first."""
        statistics: Iterable[str] = trained.keys() - source.parameters
        model = cls(source, call, frozen, tuple(name for name in sorted(statistics) if name.endswith("/var")))
        arrays = trained | frozen
        own = {name: like.dtype for name, like in source.shapes.items() if like.dtype != arrays[name].dtype}
        if own:
            try:
                jax.eval_shape(model.apply, arrays, example)
            except Exception:  # the user's own code
                return replace(model, rounded=own)
        return model

    def arrays(self, weights: Weights) -> Arrays:
        """Return every array by name, given those that the posterior covers."""
        arrays = self.frozen | weights
        arrays |= {name: arrays[name].astype(dtype) for name, dtype in self.rounded.items()}
        return arrays | {name: jnp.abs(arrays[name]) for name in self.variances}

    def apply(self, weights: Weights, x: Tree) -> jax.Array:
        return self.call(self.arrays(weights), x)

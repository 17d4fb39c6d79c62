"""Training for the balanced error, or for one class: batches are drawn class by class."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from stable_priors.data.sample import Sample
from stable_priors.evaluation.classes import ByClass


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ClassWeights:
    """A weighted mean of the classes' bounds. It acts like one bound that counts `m` examples."""

    index: ByClass
    shares: Any
    m: int = field(metadata={"static": True})

    @classmethod
    def of(cls, counted: Sample, weights: ArrayLike, classes: int) -> Self:
        index, weights = ByClass.of(counted.y, classes), np.asarray(weights, np.float64)
        if weights.shape != (classes,) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weights needs a number of at least 0 for each of the {classes} classes")
        if not (weights := weights * (index.counts > 0)).any():
            raise ValueError("no example that the bound counts has a class that is to be trained for")
        shares = weights / weights.sum()
        return cls(
            index, shares.astype(np.float32), round((shares / np.maximum(index.counts, 1) ** 0.5).sum() ** -2)
        )

    def batch(self, key: jax.Array, size: int) -> jax.Array:
        """Return the positions of a random batch among the examples counted."""
        classes_key, rows_key = jax.random.split(key)
        index = jax.tree.map(jax.numpy.asarray, self.index)
        return index.rows(rows_key, jax.random.choice(classes_key, len(self.shares), (size,), p=self.shares))

"""A learner's rows: checked, split at random, and taken in batches."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stable_priors._runtime.keys import permutations
from stable_priors.data.sample import Sample, as_reals

Array: TypeAlias = NDArray[np.float64]
Function: TypeAlias = Callable[[Array], Array]

NORM_ROUNDING = 1e-5  # rows may have been normalised in float32
_BATCH = 2048


def read(x: ArrayLike, y: ArrayLike) -> Sample:
    """Return a finite matrix and one real target for each of its rows, in float64."""
    inputs, targets = _matrix(x), as_reals(y, "y").astype(np.float64)
    if targets.shape not in ((len(inputs),), (len(inputs), 1)):
        raise ValueError(f"y needs one number for each of x's {len(inputs)} rows, got shape {targets.shape}")
    return Sample(inputs, targets.ravel())


def split(sample: Sample, part: float, seed: int, purpose: str) -> tuple[Sample, Sample]:
    """Set this part of the rows aside, by a shuffle that ignores them. Return the rest, and then the part."""
    count = round(part * sample.size)
    if not 0 < count < sample.size:
        raise ValueError(f"{sample.size} rows are too few to set {part:g} of them aside for {purpose}")
    order = permutations(seed, f"rows for {purpose}", sample.size)[0]
    return sample.take(order[count:]), sample.take(order[:count])


def batches(rows: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, rows, _BATCH))


def predicted(predict: Function, x: ArrayLike, dimension: int) -> Array:
    """Check new rows, and predict a batch at a time, since their features may be many."""
    inputs = _matrix(x)
    if inputs.shape[1] != dimension:
        raise ValueError(f"x needs rows of {dimension} numbers, as in training, got shape {inputs.shape}")
    return np.concatenate([predict(inputs[batch]) for batch in batches(len(inputs))])


def _matrix(x: ArrayLike) -> Array:
    if hasattr(x, "columns"):
        raise ValueError("a learner reads columns by position, and not by name, so pass x.to_numpy()")
    inputs = as_reals(x, "x")
    if inputs.ndim != 2 or not inputs.size:
        raise ValueError(f"x must be a matrix with a row for each example, got shape {inputs.shape}")
    return inputs.astype(np.float64, copy=False)

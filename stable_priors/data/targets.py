"""Real targets: how they are scaled for a model, and how they are told from numbered classes."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stable_priors.data.sample import as_array, as_reals

_NORMAL_MAD = 0.6745  # a Gaussian's median absolute deviation, in standard deviations
_UNITS_PER_DOUBLING = 2
_WIDEST_RATIO = 40  # doublings between the unit and the cap, so that float32 holds the cap in units
_FARTHEST = 1e20  # units. Rounding alone exceeds any cap here, so a target that is cut to it has loss 1

_FEWEST_VALUES = 30
_LONE = 0.2  # of a measurement's values occur only once
_FULL, _SPARSE = 0.8, 0.1  # the part of the numbers in the labels' range that occur
_FIRST_GAP = 6  # mean gaps, within which numbered classes begin


@dataclass(frozen=True)
class Scaling:
    """A model's output o stands for the target origin + unit * o."""

    origin: float = 0.0
    unit: float = 1.0

    @classmethod
    def fit(cls, y_aside: NDArray[np.float64], cap: float) -> Self:
        """Take the median and a robust spread of targets that the bound does not count.

        The unit is the cap times a power of sqrt(2), so that similar samples share their compiled loss.
        """
        origin = float(np.median(y_aside))
        errors = np.abs(y_aside - origin)
        # The mean stands in where most targets are equal, as insurance claims of 0 are.
        spread = max(np.median(errors) / _NORMAL_MAD, np.minimum(errors, cap).mean()) or cap
        doublings = min(max(math.log2(spread) - math.log2(cap), -_WIDEST_RATIO), _WIDEST_RATIO)
        return cls(origin, cap * 2 ** (round(_UNITS_PER_DOUBLING * doublings) / _UNITS_PER_DOUBLING))

    def scaled(self, y: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return targets as the model is to give them. Each depends on itself alone."""
        return np.clip((y - self.origin) / self.unit, -_FARTHEST, _FARTHEST).astype(np.float32)

    def in_units(self, outputs: Any) -> NDArray[np.float64]:
        """Return a model's outputs in the target's units. Float32 would blur a far origin."""
        return self.origin + self.unit * np.asarray(outputs, np.float64)


def as_targets(y: Any, name: str = "y") -> NDArray[np.float64]:
    """Return one finite number for each example, or refuse."""
    values = as_array(y, name)
    if values.size != len(values):
        raise ValueError(
            f"a named loss needs one target for each example, and {name} has shape {values.shape}"
        )
    return as_reals(values.ravel(), name).astype(np.float64)


def look_measured(labels: NDArray[Any]) -> bool:
    """Whether whole numbers are many, often lone, and not numbered as classes are."""
    values, counts = np.unique(labels, return_counts=True)
    if len(values) < _FEWEST_VALUES or np.mean(counts == 1) < _LONE:
        return False
    first, last = float(values[0]), float(values[-1])
    share = len(values) / (last - first + 1)
    is_numbered = share >= _FULL or (share >= _SPARSE and -1 <= first <= 1 + _FIRST_GAP / share)
    return not is_numbered

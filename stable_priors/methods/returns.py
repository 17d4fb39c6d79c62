"""What every bound on a return shares: the range of returns, and what a log must satisfy."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stable_priors.certificate import Premise

_LOGGED = Premise(
    "propensities",
    "stated",
    "the logging policy was fixed before the sample, and the propensities are its own",
)
_ESTIMATED = Premise("propensities", "measured", f"{_LOGGED.text}, though they are estimates")
_CAP = Premise("cap", "stated", "the cap on the importance weights was fixed without the sample, or is paid")
_ROUNDING = 1e-5  # of a sum of float32 rewards, as a part of the range


class Range(NamedTuple):
    """No return is below `low`. One above `high` counts as `high`, which can only lower the bound."""

    low: float
    high: float

    @classmethod
    def of(cls, limits: Any) -> Self:
        if np.shape(limits) != (2,) or not -math.inf < limits[0] < limits[1] < math.inf:
            raise ValueError(
                f"limits must be the lowest return and a higher one, both finite, got {limits!r}"
            )
        return cls(*map(float, limits))

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def premise(self) -> Premise:
        text = f"no return is ever below {self.low:g}, and the limits were fixed without the sample"
        return Premise("lowest-return", "stated", text)

    def require_above(self, returns: NDArray[Any]) -> None:
        """Refuse a return that shows the premise to be false."""
        if (bad := np.flatnonzero(~(returns >= self.low - _ROUNDING * self.span))).size:
            raise ValueError(
                f"example {bad[0]} has the return {returns[bad[0]]:g}, but limits says that none is below "
                f"{self.low:g}; give the lowest that is possible, not the lowest that was seen"
            )

    def scaled(self, returns: ArrayLike) -> NDArray[np.float64]:
        """Return them in [0, 1]."""
        values = np.asarray(returns, np.float64)
        self.require_above(values)
        return np.clip((values - self.low) / self.span, 0, 1)

    def lower_bound(self, risk: float, cap: float = 1.0) -> float:
        """Turn an upper bound on the loss 1 - scaled return / cap into a lower bound on the return."""
        return self.low + self.span * cap * (1 - risk)


def log_propensities(propensities: ArrayLike, most: float = 1.0) -> NDArray[np.float64]:
    """Return their logarithms. A density's `most` is infinite."""
    values = np.asarray(propensities, np.float64)
    if (bad := ~((values > 0) & (values <= most) & np.isfinite(values))).any():
        wanted = "positive and finite" if math.isinf(most) else "above 0 and at most 1"
        raise ValueError(f"propensities must be {wanted}, got {values[bad][0]}")
    return np.log(values)


def as_indices(values: ArrayLike, count: int, name: str) -> NDArray[np.int32]:
    array = np.asarray(values)
    if (bad := ~np.isin(array, np.arange(count))).any():
        raise ValueError(f"{name} must be whole numbers from 0 to {count - 1}, got {array[bad][0]}")
    return array.astype(np.int32)


def logging_premises(limits: Range, estimated: bool) -> tuple[Premise, ...]:
    return _ESTIMATED if estimated else _LOGGED, _CAP, limits.premise

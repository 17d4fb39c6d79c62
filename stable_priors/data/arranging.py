"""What is done to rows before a feature map's arithmetic. It needs only NumPy, so an export carries it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def arranged(rows: Any, channels_first: bool | None, divisor: float | None) -> Any:
    """Put an image's channels last, or drop the axis of a single one, and apply the divisor."""
    if channels_first:
        if rows.ndim != 4:
            raise ValueError(f"features.channels_first needs rows of three axes, got shape {rows.shape[1:]}")
        rows = rows[:, 0] if rows.shape[1] == 1 else rows.transpose(0, 2, 3, 1)
    return rows / np.float32(divisor) if divisor else rows


def single_rows(rows: NDArray[Any], arrays: dict[str, Any]) -> NDArray[np.float32]:
    """Round to float32, after taking off any `origin` and dividing by its `unit`."""
    if "origin" in arrays:
        rows = (rows - arrays["origin"]) / arrays["unit"]
    return np.ascontiguousarray(rows, np.float32)

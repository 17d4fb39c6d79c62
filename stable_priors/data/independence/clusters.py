"""Rows that are nearly copies of each other."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from stable_priors.data.independence.view import BLOCK, View, spread

_TRIED, _HEAD = 64, 256  # rows, and columns, that are compared; rows that show a column's levels
_FEWEST_LEVELS, _FEWEST_COLUMNS = 20, 3  # of measurements; two may be places on a map
_SMALL, _GAP = 25, 10  # the most rows in a small cluster, and how much further off the next one lies
_LARGEST, _WIDE_GAP = 0.1, 20  # the same for any other, as a share of the rows


def has_near_copies(view: View) -> bool:
    """Whether many rows lie in tight clusters, as copies with a little noise or rounding do."""
    view = view.one_for_each_group()
    head = np.sort(view.values[:_HEAD], axis=0)
    levels = np.where(view.used & ~view.is_name, (np.diff(head, axis=0) > 0).sum(0), 0)
    measured = [at for at in np.argsort(-levels, kind="stable")[:_TRIED] if levels[at] >= _FEWEST_LEVELS]
    if len(measured) < _FEWEST_COLUMNS or len(view) < 2 * _SMALL:
        return False
    tried = spread(np.arange(len(view)), _TRIED)
    most = max(_SMALL, int(_LARGEST * len(view)))
    distances = _distances(view, measured, tried)
    nearest = np.array([np.sort(np.partition(one, most)[: most + 1])[1:] for one in distances])
    sizes = np.arange(2, most + 1)
    gaps = np.where(sizes <= _SMALL, _GAP, _WIDE_GAP)
    is_gap = (nearest[:, :-1] > 0) & (nearest[:, 1:] > gaps * nearest[:, :-1])
    alike = (view.labels[tried, None] == view.labels).sum(1, keepdims=True)
    is_class = (alike > 1) & (alike < 2 * sizes) & (view.labels.dtype.kind != "f")
    return bool((is_gap & ~is_class).any(1).mean() > 1 / 3)


def _distances(view: View, measured: list[int], tried: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return [tried row, row], with each column in units of its own standard deviation."""
    points = np.empty((len(measured), len(view)))
    for standard, column in zip(points, view.columns(measured), strict=True):
        standard[:] = np.where(np.isnan(column), 0, column)
        standard -= standard.mean()
        standard /= max(standard.std(), 1e-300)
    own, distances = points[:, tried].T.copy(), np.empty((len(tried), len(view)))
    for row in range(0, len(view), BLOCK):
        distances[:, row : row + BLOCK] = cdist(own, points[:, row : row + BLOCK].T.copy())
    return distances

"""Columns that number the rows: a count in any order, with gaps or restarts, or a saved index."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtr

from stable_priors.data.independence.view import View

_FEWEST = 20  # rows, beyond which no column counts them by chance
_HEAD = 100  # rows, in which a count has few repeats
_LONG = 10**4  # rows
_FALSE_ALARM = 1e-6
_INDEX = re.compile(
    r"unnamed(: \d+)?|_*(index|level)(_level)?(_\d+)?_*|(.*[ _.])?(id|idx)|row.?(id|n[a-z]*)?"
)


def counting_columns(view: View) -> list[int]:
    if not view.has_columns or len(view) < _FEWEST:
        return []
    head = np.sort(view.values[:_HEAD], axis=0)
    is_varied = (np.diff(head, axis=0) > 0).sum(0) >= _FEWEST - 2
    columns = np.flatnonzero(view.used & ~view.is_name & ~view.is_date & is_varied).tolist()
    return [
        at
        for at, column in zip(columns, view.columns(columns), strict=True)
        if _counts(column, view.titles[at], view.groups is None)
    ]


def _counts(column: NDArray[Any], name: str, may_restart: bool) -> bool:
    values = column[~is_missing] if (is_missing := np.isnan(column)).any() else column
    if may_restart and _is_count(values, 0.97):
        return True
    is_whole = all((part == np.round(part)).all() for part in (values[:_HEAD], values))
    if not is_whole and len(values) >= _LONG:
        values = values.compress(values <= np.median(values[:_HEAD].astype(np.float64)))
    ordered = np.sort(values)
    distinct = np.count_nonzero(ordered[1:] > ordered[:-1]) / (len(ordered) - 1)
    if distinct >= 0.9 and _is_count(ordered, 0.9):
        return True
    is_index = distinct >= 0.99 and bool(_INDEX.fullmatch(name))
    return is_whole and (is_index or _avoids_repeats(ordered.astype(np.float64)))


def _is_count(values: NDArray[Any], share: float) -> bool:
    """Try the start first. With every uneven step in it, a third would still be like the next."""
    steps = np.diff(values[: int(3 * (1 - share) * len(values))].astype(np.float64))
    is_possible = len(steps) < _HEAD or np.mean(np.abs(np.diff(steps)) <= 0.03 * np.abs(steps[1:])) > 0.3
    return bool(is_possible) and is_evenly_spaced(values.astype(np.float64), share)


def is_evenly_spaced(values: NDArray[Any], share: float, tolerance: float = 0.01) -> bool:
    """Whether at least this share of the steps, or all but one, are the same and not 0."""
    steps = np.diff(values)
    usual = np.median(steps)
    uneven = np.sum(np.abs(steps - usual) > tolerance * abs(usual))
    return bool(usual and uneven <= max((1 - share) * len(steps), 1))


def _avoids_repeats(ordered: NDArray[np.float64]) -> bool:
    """Whether whole numbers lie too densely to be draws, which would repeat. Uniform ones repeat least."""
    middle = ordered[len(ordered) // 10 : -len(ordered) // 10]
    counts, steps = np.unique(middle, return_counts=True)[1], np.diff(middle)
    if len(counts) < _FEWEST or steps.max() > 2**53:
        return False
    places = (middle[-1] - middle[0]) / np.gcd.reduce(steps.astype(np.int64)) + 1
    pairs, expected = np.sum(counts * (counts - 1)) / 2, len(middle) * (len(middle) - 1) / 2 / places
    return bool(pairs <= 0.55 * expected and pdtr(pairs, expected) < _FALSE_ALARM)

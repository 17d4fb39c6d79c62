"""Rows that repeat more often than chance explains."""

import hashlib
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.independence.view import BLOCK, View, spread

MATERIAL = 0.02  # of the rows
FEWEST_COPIED = 3  # kinds of row: one or two may be a blank or a default

_FEW_KINDS = 20  # of row: so few are categories, unless they are measurements
_UNLIKELY = 0.01  # chance repeats of one row
_TRIED, _COLUMNS = 64, 256
_FEWEST_MEASURED, _GLIMPSED = 3, 4  # columns
_MOST_STAMPS, _DISTINCT = 2, 0.95  # columns, such as times, and the share of their values that differ


def copied(view: View) -> int:
    """Count the rows that repeat another's inputs, if chance does not explain them, and else return 0."""
    kinds = kinds_of(view)
    if view.groups is not None:  # within a group, rows may depend on each other in any way
        rows = _firsts(kinds, view.groups)
        view, kinds = view.take(rows), kinds[rows]
    counts = np.bincount(kinds)
    if (repeats := len(view) - len(counts)) < MATERIAL * len(view):
        return 0
    # Draws do not all occur twice, or all ten times.
    is_multiple = np.gcd.reduce(pd.Series(kinds).groupby([kinds, view.labels]).size().to_numpy()) > 1
    if len(counts) > _FEW_KINDS and is_multiple:
        return repeats
    if len(counts) <= _FEW_KINDS and not (
        len(counts) > FEWEST_COPIED and (is_multiple or _are_measurements(view, kinds))
    ):
        return 0
    tried, is_lone = lone_kinds(view, kinds, np.flatnonzero(counts > 1), _TRIED)
    unexplained = np.average(is_lone, weights=counts[tried] - 1) * repeats
    return repeats if is_lone.sum() >= FEWEST_COPIED and unexplained >= MATERIAL * len(view) else 0


def lone_kinds(
    view: View, kinds: NDArray[np.intp], repeated: NDArray[np.intp], most: int
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Try at most so many of the `repeated` kinds of row, and mark those that chance would not repeat."""
    tried = spread(repeated, most)
    if (counts := np.bincount(kinds)).size == 1:
        return tried, np.zeros(len(tried), bool)
    return tried, _chance_repeats(view.values[_firsts(kinds)][:, view.used], counts, tried) < _UNLIKELY


def stamped_copies(view: View) -> list[int]:
    """Find the column or two, different in each row, without which rows and their labels are copies."""
    if not view.has_columns or len(view) <= _FEW_KINDS:
        return []
    head = np.sort(view.values[:_COLUMNS], axis=0)
    varied = np.flatnonzero(view.used & ((np.diff(head, axis=0) > 0).mean(0) > _DISTINCT))
    distinct = (at for at in varied.tolist() if len(pd.unique(view.values[:, at])) > _DISTINCT * len(view))
    stamps = list(islice(distinct, _MOST_STAMPS + 1))
    if not 0 < len(stamps) <= _MOST_STAMPS or view.used.sum() - len(stamps) < _FEWEST_MEASURED:
        return []
    rest = replace(view, used=view.used & ~np.isin(np.arange(len(view.used)), stamps))
    return stamps if _share_labels(rest, kinds_of(rest)) and copied(rest) else []


def _share_labels(view: View, kinds: NDArray[np.intp]) -> bool:
    """Whether equal inputs always have the same label, as copies do and a category's rows seldom do."""
    return len(_firsts(kinds, view.labels)) == kinds.max() + 1


def _are_measurements(view: View, kinds: NDArray[np.intp]) -> bool:
    """Whether a few kinds of row are resampled examples, with fractions of their own in several columns."""
    rows = np.sort(view.values[_firsts(kinds)][:, view.used & ~view.is_name], axis=0)
    is_measured = ((np.diff(rows, axis=0) > 0).mean(0) > 0.7) & (np.abs(rows - rows.round()) > 0).any(0)
    return is_measured.sum() >= _FEWEST_MEASURED and _share_labels(view, kinds)


def _chance_repeats(distinct: NDArray[Any], counts: NDArray[Any], tried: NDArray[np.intp]) -> NDArray[Any]:
    """How often each tried row would recur by chance, if chance redrew the cells in which others differ.

    Where repeats are natural, near misses are common too. A copied row has none.
    """
    distinct = np.nan_to_num(distinct, nan=np.nanmin(distinct, initial=0) - 1)
    varying = np.argsort((distinct == distinct[0]).mean(0), kind="stable")[:_COLUMNS]
    distinct = distinct[:, varying].astype(np.float64)
    gaps = np.diff(np.sort(distinct, axis=0), axis=0)
    finest = np.where(gaps > 0, gaps, np.inf).min(0)
    least = 1 / (np.ptp(distinct, axis=0) / finest + 1)  # as if every value at this resolution were as likely

    def chance(kind: int) -> float:
        same = distinct == distinct[kind]
        others = np.where(np.arange(len(counts)) == kind, 0.0, counts)
        surprise = -np.log(np.maximum(others @ same / others.sum(), least))
        return float((others > 0) @ np.exp(-(~same @ surprise)))

    return np.array([chance(kind) for kind in tried])


def kinds_of(view: View) -> NDArray[np.intp]:
    """Number the distinct rows of inputs, in order of first appearance.

    Only those that equal another in a few columns need to be hashed.
    """
    used, firsts = np.flatnonzero(view.used), np.arange(len(view))
    glimpse = pd.DataFrame(view.values[:, spread(used, _GLIMPSED)])
    alike = np.flatnonzero(glimpse.duplicated(keep=False)) if len(used) else firsts
    seen: dict[bytes, int] = {}
    for start in range(0, len(alike), BLOCK):
        rows = alike[start : start + BLOCK]
        values = view.values[rows].take(used, axis=1)
        values = np.where(np.isnan(values), np.nan, values + 0.0)  # NaN has many bit patterns, and 0 two
        digests = (hashlib.sha256(one).digest() for one in values)
        firsts[rows] = list(map(seen.setdefault, digests, rows))
    return pd.factorize(firsts)[0]


def _firsts(*codes: NDArray[Any]) -> NDArray[np.intp]:
    return np.flatnonzero(~pd.DataFrame(dict(enumerate(codes))).duplicated())

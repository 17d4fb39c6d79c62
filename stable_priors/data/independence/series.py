"""Dependence between neighbouring rows that sorting does not explain.

Sorted i.i.d. rows are a slow trend plus fresh noise, so a row is as unlike the next as it is unlike one a
few rows on. In a series it is more like the next.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.independence.orders import orders
from stable_priors.data.independence.sorting import FAR, Column, Sorting, changes, sorting_of
from stable_priors.data.independence.view import View, spread

_ROWS, _COLUMNS, _KEYS = 4000, 64, 1000  # that are read, tested, and tried as what the rows are sorted by
_FEWEST = 40  # rows that differ from their neighbours
_EFFECT, _DEVIATIONS = 0.08, 5.0


def serial_dependence(view: View) -> str | None:
    """Describe strong evidence of a series, in the rows' own order or in that of a column of dates."""
    view = view.one_for_each_group()
    if lagged := _lagged(view):
        return "column {!r} repeats column {!r} of the row before".format(*(view.names[at] for at in lagged))
    for order, rows, is_calendar in orders(view):
        columns = _columns(view.take(rows[:_ROWS]))
        sorting = sorting_of(columns)
        for column in (column for column in columns if column.is_tested):
            is_key = any(column is key for key in sorting.keys)
            if (is_calendar and _drifts(column)) or (not is_key and _is_smooth(column, columns[0], sorting)):
                return (
                    f"{order}{column.name} changes much less from one row to the next than between rows apart"
                )
    return None


def _lagged(view: View) -> tuple[int, int] | None:
    """Find a column that is another one a row later, as in windows that slide over a series."""
    head = np.nan_to_num(view.values[: 2 * _FEWEST, :_KEYS])  # or an empty column would seem to vary
    varied = np.flatnonzero(((head[1:] != head[:-1]).sum(0) >= _FEWEST / 2) & view.used[:_KEYS])
    earlier = {head[:-1, at].tobytes(): at for at in varied.tolist()}
    pairs = ((at, earlier.get(head[1:, at].tobytes())) for at in varied.tolist())
    # Columns that only take turns, as the flags of classes may, go round in a short cycle.
    return next(((at, of) for at, of in pairs if of is not None and not _is_periodic(head[:, at])), None)


def _is_periodic(values: NDArray[Any]) -> bool:
    return any(np.array_equal(values[period:], values[:-period]) for period in range(1, len(values) // 2))


def _columns(view: View) -> list[Column]:
    """Return the label, and the columns that vary."""
    varying = np.flatnonzero((view.values != view.values[0]).any(0))
    tested = spread(varying[view.used[varying] & ~view.is_date[varying]], _COLUMNS)
    has_classes = 4 * len(np.unique(view.labels)) < len(view)
    return [
        Column("the label", view.labels.astype(np.float64), has_classes, False, True, True),
        *(
            Column(
                f"column {view.names[at]!r}" if view.has_columns else f"input {at}",
                view.values[:, at].astype(np.float64),
                view.is_name[at],
                view.is_date[at],
                at in tested,
                # Rows that share a time or an owner are what may depend on each other.
                not (view.is_date[at] or view.is_named_as_time(at) or view.is_named_as_owner(at)),
            )
            for at in np.union1d(tested, spread(varying, _KEYS if view.has_columns else 0)).tolist()
        ),
    ]


def _is_smooth(column: Column, label: Column, sorting: Sorting) -> bool:
    values, short = column.values, sorting.short
    if not _is_nearer(values, column.is_name, sorting):
        return False
    if (
        sorting.ties is not None
        and column is not label
        and not (changes(values) > changes(sorting.ties)).any()
    ):
        return False  # it is a function of what the rows are sorted by
    is_by_label = any(key is label for key in short)
    if column.is_name:
        return len(short) < 2 and not is_by_label
    # Classes that take turns, or that are short, make a pattern of their own.
    if label.is_name and (is_by_label or _likeness(label.values) < 0.5 * _by_chance(label.values)):
        within = values - pd.Series(values).groupby(label.values).transform("median").to_numpy()
        return _is_nearer(within, False, sorting)
    return True


def _is_nearer(values: NDArray[np.float64], is_name: bool, sorting: Sorting) -> bool:
    """Whether the next rows predict a value better than those `FAR` away do, by a test of ranks."""
    rows = np.arange(FAR, len(values) - FAR)
    rows = rows[sorting.blocks[rows - FAR] == sorting.blocks[rows + FAR]]
    along = np.arange(len(values), dtype=np.float64) if sorting.along is None else sorting.along

    def error(lag: int) -> NDArray[np.float64]:
        before, own, after = (values[rows + shift] for shift in (-lag, 0, lag))
        if is_name:
            return (own != before) + 1.0 * (own != after)
        span = along[rows + lag] - along[rows - lag]
        share = np.divide(along[rows] - along[rows - lag], span, np.full(len(rows), 0.5), where=span != 0)
        return np.abs(own - before - share * (after - before)) / np.sqrt(1 + share**2 + (1 - share) ** 2)

    near, far = error(1), error(FAR)
    known = np.isfinite(near + far)
    if np.sum(near[known] > 0) < _FEWEST:
        return False
    if sorting.along is not None and not is_name:
        for lag, errors in ((1, near), (FAR, far)):
            if np.median(errors[known]) < 0.1 * np.median(
                np.abs(values[rows + lag] - values[rows - lag])[known]
            ):
                return False  # it is a function of what the rows are sorted by
    near, far = _ranks(np.append(near[known], far[known])).reshape(2, -1) / (2 * known.sum())
    gain = far - near
    return bool(gain.mean() > max(_EFFECT, _DEVIATIONS * 0.36 / np.sqrt(len(gain))))


def _drifts(column: Column) -> bool:
    """Whether each day resembles the day before. A calendar is not drawn, so no sorting explains that."""
    values = column.values[~np.isnan(column.values)]
    if len(values) < _FEWEST or not changes(values).any():
        return False
    if column.is_name:
        likeness = (_likeness(values) - _by_chance(values)) / (1 - _by_chance(values))
    else:
        ranks = _ranks(values) - (len(values) + 1) / 2
        likeness = float(ranks[1:] @ ranks[:-1] / (ranks @ ranks))
    return bool(changes(values).sum() > 3 and likeness > max(0.2, (_DEVIATIONS + 1) / np.sqrt(len(values))))


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return pd.Series(values).rank().to_numpy()


def _likeness(names: NDArray[np.float64]) -> float:
    """How often a row has the same name as the next."""
    return 1 - float(changes(names).mean())


def _by_chance(names: NDArray[np.float64]) -> float:
    return float(np.sum((np.unique(names, return_counts=True)[1] / len(names)) ** 2))

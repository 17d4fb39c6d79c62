"""Fingerprints of the rows that a run has read, and the refusal of those rows as fresh ones."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from jax.numpy import bfloat16
from numpy.typing import NDArray

from stable_priors.data.sample import Inputs
from stable_priors.data.table import Table

Fingerprints = NDArray[np.uint64]  # [precision, row]

_PRECISIONS = (bfloat16, np.float16, np.float32)  # to which a copy of a row may have been rounded
_FALSE_ALARM, _FALSE_ALARM_IF_REAL = 1e-3, 1e-6
_CELLS_AT_ONCE = 2**16


def fingerprints(x: Inputs, rows: NDArray[np.intp]) -> Fingerprints:
    """Hash each of these rows at each precision. Sorting forgets their order."""
    numbers, words = _cells(x)
    return np.sort([_hashes(numbers, words, precision)[rows] for precision in _PRECISIONS])


def require_fresh(x: Inputs, touched: Fingerprints, repeats_are_real: bool) -> None:
    """Refuse inputs that equal rows of the run, unless independent draws would do so as often."""
    numbers, words = _cells(x)
    at = next(at for at, precision in enumerate(_PRECISIONS) if _holds(precision, numbers))
    old, new = touched[at], _hashes(numbers, words, _PRECISIONS[at])
    if not (matches := np.isin(new, old).sum()):
        return
    may_repeat = repeats_are_real or len(np.unique(old)) < len(old)
    if may_repeat and _chance(old, new) > (_FALSE_ALARM_IF_REAL if repeats_are_real else _FALSE_ALARM):
        return
    answer = ' If they were drawn independently, and equal rows are natural, set data.repeats to "real".'
    raise ValueError(
        f"{matches:,} of the {len(new):,} rows of x_fresh are rows of the sample or of its set-aside slice, "
        "more than chance explains, and a predictor may have memorised them. Collect new inputs: what is "
        f"left without these rows need not be a fair sample.{'' if repeats_are_real else answer}"
    )


def _chance(old: NDArray[np.uint64], new: NDArray[np.uint64]) -> float:
    """About how often a random division of all the rows would leave the two sides so alike."""
    from scipy.stats import binom, hypergeom, multivariate_hypergeom  # slow to import

    kinds, owners = np.unique(np.concatenate([old, new]), return_inverse=True)
    before, after = (np.bincount(part, minlength=len(kinds)) for part in np.split(owners, [len(old)]))
    counts, share = before + after, len(new) / len(owners)
    if np.array_equal(before, after):  # which shows even where every kind is common
        return float(multivariate_hypergeom.pmf(after, counts, len(new)))
    on_both = 1 - share ** counts[counts > 1] - (1 - share) ** counts[counts > 1]
    shared = binom.sf(np.sum((before > 0) & (after > 0)) - 1, len(on_both), on_both.mean())
    # Fresh rows hold their share of the kinds that occur once, and old rows hold none.
    lone = hypergeom.cdf(after[counts == 1].sum(), len(owners), np.sum(counts == 1), len(new))
    return 2 * float(min(shared, lone))


def _cells(x: Inputs) -> tuple[NDArray[Any], dict[int, NDArray[Any]]]:
    """Return the numbers and words that features may read, whichever other columns came with them."""
    if not isinstance(x, Table):
        return x.reshape(len(x), -1), {}
    numbers = x.numbers[:, x.used]
    words = {place: x.words[at] for place, at in enumerate(x.used) if at in x.words}
    return np.where(np.isnan(numbers), np.nan, numbers), words  # NaN has many bit patterns


@np.errstate(over="ignore")
def _holds(precision: Any, numbers: NDArray[Any]) -> bool:
    single = numbers.astype(np.float32, copy=False)
    return np.array_equal(single.astype(precision).astype(np.float32), single, equal_nan=True)


@np.errstate(over="ignore")
def _hashes(numbers: NDArray[Any], words: dict[int, NDArray[Any]], precision: Any) -> NDArray[np.uint64]:
    """Sum each cell's bits times its column's random integer, and each word's own, modulo 2^64."""
    factors = _random_integers("columns", numbers.shape[1])

    def of_numbers(part: NDArray[Any]) -> NDArray[np.uint64]:
        values = (part.astype(np.float32) + 0).astype(precision)  # zero has two bit patterns
        return values.view(f"u{values.itemsize}").astype(np.uint64) @ factors

    parts = np.array_split(numbers, numbers.size // _CELLS_AT_ONCE + 1)
    hashes = np.concatenate([of_numbers(part) for part in parts])
    for place, cells in words.items():
        codes, distinct = pd.factorize(cells)
        each = [_random_integers(f"{place} {str(word)!a}", 1)[0] if word else 0 for word in distinct]
        hashes += np.array(each, np.uint64)[codes]
    return hashes


def _random_integers(name: str, count: int) -> NDArray[np.uint64]:
    """They are the same in every version and on every machine, which a generator's need not be."""
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(8 * count), "<u8")

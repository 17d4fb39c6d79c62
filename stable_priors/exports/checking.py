"""Hold an export, as it reads back from its files, against the predictor that was certified."""

import re
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors._runtime.keys import generator, stream
from stable_priors.data.columns import ColumnFormat
from stable_priors.data.encoding import Column
from stable_priors.evaluation.risk import draw_outputs
from stable_priors.exports.standalone import Predictor
from stable_priors.pipeline.result import Result

_ROWS = 64
# How far rounding may move an output, as a part of the largest: in float32, and in a model that uses 16 bits.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 5e-2


def checked(predictor: Predictor, result: Result, x: Any = None) -> dict[str, Any]:
    """Refuse a program that differs by more than rounding, on made-up rows or on x. Say what was found."""
    is_coarse = re.search(r"[<x]b?f16>", predictor.program.mlir_module())
    tolerance = _COARSE_TOLERANCE if is_coarse else _TOLERANCE
    batches = [_made_up(result), *([] if x is None else [x])]
    rows, ties, differences = zip(
        *(_compare(predictor, result, one, tolerance) for one in batches), strict=True
    )
    return {
        "platform": jax.default_backend(),
        "rows": sum(rows),
        "made_up_rows": _ROWS,
        "ties": sum(ties),
        "largest_difference": max(differences),
    }


def _compare(predictor: Predictor, result: Result, x: Any, tolerance: float) -> tuple[int, int, float]:
    """Return the number of rows, how many of them a tie gave another label, and the outputs' difference."""
    task, inputs = result._prepare(x)
    outputs, found = draw_outputs(task, inputs, result._certified, stream(0, "predict")), predictor.run(x)
    expected, predictions = result.data.predictions(task, outputs), predictor.answers(**found)
    difference = _difference(found["outputs"], outputs)
    ties = np.zeros(len(outputs), bool)
    if predictor.interface["classes"]:
        # The outputs agree, so a label may differ only as the largest of the program's own outputs.
        is_faithful = np.array_equal(predictions, result.data.predictions(task, found["outputs"]))
        ties = (predictions != expected).reshape(len(outputs), -1).any(1)
    else:
        is_faithful = _difference(predictions, expected) <= tolerance
    if not (is_faithful and difference <= tolerance):
        raise ValueError(
            f"the exported program does not reproduce the certified predictor, so nothing was written: its "
            f"outputs differ by {difference:.2g} of the largest, and its predictions "
            f"{'follow' if is_faithful else 'do not follow'} from them"
        )
    return len(outputs), int(ties.sum()), difference


def _difference(found: NDArray[Any], expected: NDArray[Any]) -> float:
    finite = np.isfinite(expected)
    if found.shape != expected.shape or not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return np.inf
    gap, largest = (
        np.abs(one).max(initial=0) for one in (found[finite] - expected[finite], expected[finite])
    )
    return float(gap / max(largest, np.finfo(np.float32).tiny))


def _made_up(result: Result) -> Any:
    """Make raw inputs from what the run stores. Whole numbers are 0 or 1, which any vocabulary has."""
    facts, features, random = result.data, result.features, generator(0, "made-up rows")
    if facts.columns:
        encoded = {one.name: one for one in features.encoding.columns} if features.encoding else {}
        return pd.DataFrame({one.name: _cells(one, encoded.get(one.name), random) for one in facts.columns})
    values = random.random((_ROWS, *facts.input_shape))
    if facts.form:
        return facts.form.unpack(values.round()) if facts.form.parts else values.round()
    if "origin" in features.arrays and not features.settings.channels_first:
        values = values * features.arrays["unit"] + features.arrays["origin"]
    return values * (features.settings.divisor or 1)


def _cells(written: ColumnFormat, encoded: Column | None, random: np.random.Generator) -> list[Any]:
    """Return a column's categories, or numbers near its median, and missing cells where those are encoded."""
    if written.kind != "number":
        cells: list[Any] = [*(encoded.categories if encoded else ()), "unseen"]
    else:
        middle = (encoded and encoded.fill) or 0
        cells = [_with_unit(written, middle + step) if written.unit else middle + step for step in (0, 1)]
    return list(random.choice(np.array(cells + [""] * bool(encoded), object), _ROWS))


def _with_unit(written: ColumnFormat, number: float) -> str:
    """A unit may stand before its number, after it, or on both sides."""
    unit = written.unit
    spellings = (f"{unit[:at]}{number:.0f}{unit[at:]}" for at in range(len(unit) + 1))
    return next((text for text in spellings if not isinstance(written.value(text), str)), "0")

"""`certify_hold_out`: any function from inputs to labels, scored on rows that it has not seen."""

import hashlib
import pickle
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stable_priors.certificate import Certificate
from stable_priors.data.examples import Examples
from stable_priors.methods.black_box import (
    Predict,
    commonest_error,
    differences,
    labels_from,
    on_host,
    one_label_each,
)
from stable_priors.methods.held_out import bound_rate
from stable_priors.pipeline.new_rows import ANSWERS, counted_rows, given_settings
from stable_priors.pipeline.premises import answers
from stable_priors.settings.config import ConfigSource, configure

_FEW_REPEATS = 0.01  # of texts or other objects
_OF_TABLES = ("group", "decimal", "missing", "literal", "letter_case")
_READ = (*ANSWERS, "features.ignore", "features.categorical", *(f"data.{name}" for name in _OF_TABLES))


def certify_hold_out(
    predict: Predict,
    x_held_out: Any,
    y_held_out: Any,
    delta: float = 0.05,
    *,
    searched: int = 1,
    groups: Any = None,
    config: ConfigSource = None,
) -> Certificate:
    """Bound the error rate of any classifier, from any library, by the binomial tail of its errors.

    Args:
        predict: `predict(x)` gives a label for each row. It is also tried on the first few rows alone.
        x_held_out: Inputs that shaped it in no way, not even by early stopping. It gets them as they are.
        y_held_out: Their labels: whole numbers or words.
        delta: The probability that the bound is allowed to be wrong.
        searched: How many predictors, all fixed without these rows, you could have picked this one from.
        groups: As for `certify`.
        config: Settings that answer a refusal of the rows, such as `{"data": {"repeats": "real"}}`.
    """
    settings = configure(None, given_settings(config, _READ, "certify_hold_out"))
    if groups is not None and settings.data.group:
        raise ValueError("data.group and groups= both name the groups; give only one")
    y = on_host(y_held_out)
    x = _readable(on_host(x_held_out), bool(settings.data.repeats))
    examples = Examples.read(x, y, None, on_host(groups), settings.data, settings.features)
    truth = one_label_each(y, len(examples.x), "y_held_out")
    counted = counted_rows(replace(examples, y=truth), settings)
    wrong = differences(labels_from(predict, x_held_out, len(truth)), truth)[counted]
    owners = None if examples.groups is None else pd.factorize(examples.groups[counted])[0]
    certificate = bound_rate(wrong, delta, searched, owners, answers(settings, examples.formats))
    return replace(certificate, baseline=commonest_error(truth[counted]) if owners is None else None)


def _readable(x: Any, may_repeat: bool) -> Any:
    """Make a table, which can be screened, of texts, other objects, or a matrix with missing cells."""
    if not isinstance(x, list | np.ndarray | pd.Series):
        return x
    try:
        rows = np.asarray([on_host(row) for row in x] if isinstance(x, list) else x)
    except ValueError:  # they differ in length
        rows = np.empty(len(x), object)
    if rows.ndim == 1 and rows.dtype.kind not in "biuf":
        names = [hashlib.sha256(pickle.dumps(on_host(row))).hexdigest() for row in x]
        if not may_repeat and (repeats := len(names) - len(set(names))) > _FEW_REPEATS * len(names):
            raise ValueError(
                f"{repeats:,} of the {len(names):,} inputs repeat an earlier one. If they are copies, "
                'remove them; if they are separate draws, pass config={"data": {"repeats": "real"}}'
            )
        return pd.DataFrame({"x": pd.Categorical([f"row-{name}" for name in names])})
    is_table = rows.ndim == 2 and (rows.dtype.kind not in "biuf" or np.isnan(rows).any())
    return pd.DataFrame(rows) if is_table or rows.ndim == 1 else rows

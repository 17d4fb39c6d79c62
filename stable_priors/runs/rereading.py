"""Read a stored run's data again, as the run itself read them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from stable_priors.data import format_1
from stable_priors.data.datasets import FILE_SETTINGS, Dataset, kind_of, load_dataset
from stable_priors.data.examples import Examples, read_like
from stable_priors.data.sample import as_inputs
from stable_priors.data.table import as_frame
from stable_priors.pipeline.problem import read_examples
from stable_priors.pipeline.result import Result


def stored_dataset(result: Result, path: str | Path | None, label: str | None) -> Dataset:
    """Load the run's data. Whatever a folder names, only named data sets and regular local files are read."""
    data = result.config.data
    if (source := str(path) if path else data.source) is None:
        raise ValueError("this run was made from arrays, so verifying it needs them: pass x and y, or --data")
    is_other_kind = kind_of(source) != kind_of(data.source) and kind_of(source) == ".npz"
    has_labels = is_other_kind or kind_of(source) not in FILE_SETTINGS["label"]
    data = replace(data, label=label or (None if has_labels else data.label))
    return format_1.load(source, data) if result.format == 1 else load_dataset(source, data)


def stored_examples(result: Result, dataset: Dataset) -> Examples | None:
    """Read the examples in the container that the run had, or return None if their shape is another."""
    config, facts, x = result.config, result.data, dataset.x
    x = x if result.format == 1 else as_frame(x)
    is_frame = isinstance(x, pd.DataFrame)
    if config.data.group and dataset.groups is None and all(c.kind != "group" for c in facts.columns or ()):
        raise ValueError("this run was given its groups as an array, so verifying it needs them: pass groups")
    if facts.form and facts.form.parts:
        try:
            x = facts.form.unpack(facts.form.pack(x))
        except ValueError:
            return None
    elif isinstance(x, Mapping) or (x if is_frame else as_inputs(x)).shape[1:] != facts.input_shape:
        return None
    if result.format == 1:
        inputs = format_1.inputs(x, config.features, result.features.encoding, facts.input_shape)
        return _as_hashed(facts.sha256, Examples(inputs, dataset.y))
    if facts.columns and not is_frame:
        x = pd.DataFrame(as_inputs(x), columns=[column.name for column in facts.columns])
    elif is_frame and not facts.columns:
        x = read_like(x, None, facts.input_shape)
    examples = read_examples(config, x, dataset.y, groups=dataset.groups)
    return _as_hashed(facts.sha256, replace(examples, form=facts.form) if facts.form else examples)


def _as_hashed(sha256: str, examples: Examples) -> Examples:
    """Give a label of 0 whichever sign leads to this hash, if either does."""
    signed = (replace(examples, zero=zero) for zero in (0.0, -0.0))
    return next((one for one in signed if one.sha256 == sha256), examples)

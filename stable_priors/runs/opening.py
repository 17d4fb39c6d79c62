"""Open a stored run in order to use its predictor, and read new rows for it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stable_priors.data.named import NAMED
from stable_priors.data.unlabelled import Reader, Unlabelled
from stable_priors.pipeline.result import Result
from stable_priors.runs.folder import load, require_intact
from stable_priors.settings.config import configure

# The settings that say how a new file is written. All the others are part of the certified predictor.
FILE_FORMAT = tuple(
    f"data.{name}" for name in ("label", "encoding", "header", "quotes", "sheet", "decimal", "image_size")
)


def open_run(folder: str | Path, model: Any = None, **code: Any) -> Result:
    """Load a run that is as it was saved, with its model."""
    require_intact(Path(folder))
    result = load(folder, model, **code)
    if result.adapter is None:
        raise ValueError(
            "this run certified a user's own model or weights, and a run folder holds no code: pass them as "
            "they were given to the run, with --model package.module:name or model="
        )
    return result


def for_file(result: Result, settings: dict[str, Any]) -> Result:
    """Return the same predictor, for a file that is written otherwise than the run's own was."""
    if fixed := [name for name in settings if name not in FILE_FORMAT]:
        raise ValueError(f"{fixed[0]} cannot be set for new rows; these can: {', '.join(FILE_FORMAT)}")
    config, facts = configure(result.config, settings), result.data
    if "data.decimal" in settings:
        if not facts.columns:
            raise ValueError("data.decimal would be ignored, as this run stored no formats for its columns")
        facts = replace(facts, columns=tuple(replace(c, decimal=config.data.decimal) for c in facts.columns))
    return replace(result, config=config, data=facts)


def new_rows(result: Result, source: str, test: bool = False) -> Unlabelled:
    facts = result.data
    rows = Reader(result.config.data, facts.columns, facts.input_shape, facts.form).read(source, test)
    if isinstance(rows.x, np.ndarray) and rows.x.size and rows.x.dtype.kind in "iuf":
        _require_same_scale(result, rows.x, source)
    return rows


def _require_same_scale(result: Result, x: Any, source: str) -> None:
    """Pixels come as bytes or in [0, 1], and the wrong kind would be labelled without a murmur."""
    if (named := result.config.data.source) in NAMED and x.max() > 1:
        raise ValueError(
            f"{source!r} has values up to {x.max():g}, and the pixels of {named} lie in [0, 1]; scale them"
        )
    if result.features.settings.divisor == 255 and x.dtype.kind == "f" and 0 < x.max() <= 1:
        raise ValueError(f"{source!r} has no value above 1, and the run's pixels ran to 255; scale them")

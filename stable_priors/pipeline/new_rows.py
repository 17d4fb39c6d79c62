"""The screening of rows that score a predictor which no run has trained."""

from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors.data.examples import Examples
from stable_priors.data.independence import require_independent
from stable_priors.pipeline.problem import kept_rows
from stable_priors.settings.config import Config, ConfigSource, configure, setting
from stable_priors.settings.parsing import paths

ANSWERS = ("data.repeats", "data.independent", "features.keep")  # to the refusals of dependent rows


def given_settings(config: ConfigSource, read: Sequence[str], caller: str) -> dict[str, Any]:
    """Return the settings that `config` gives, or refuse one that would be ignored."""
    given, blank = configure(config), configure()
    changed = {
        path: value for path in paths(Config) if (value := setting(given, path)) != setting(blank, path)
    }
    if unread := [path for path, value in changed.items() if path not in read and not is_dataclass(value)]:
        raise ValueError(f"{caller} would ignore the setting {unread[0]!r}; it reads only {', '.join(read)}")
    return {path: value for path, value in changed.items() if path in read}


def counted_rows(examples: Examples, config: Config) -> NDArray[np.intp]:
    """Refuse rows that are plainly dependent, as a run does, and return those that are not copies."""
    require_independent(examples, config.data, config.features)
    return kept_rows(examples, config)

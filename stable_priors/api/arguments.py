"""The arguments that `certify`, `compare` and `measure_stability` share."""

from collections.abc import Mapping
from typing import Any

from stable_priors.pipeline.user_code import CODE_ARGUMENTS
from stable_priors.settings.config import Config, configure

_SETTINGS = {
    "features": "features.kind",
    "loss_cap": "model.loss_cap",
    **{name: name for name in ("delta", "seed", "tune_for", "predictor", "per_class")},
}


def settings_and_code(arguments: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
    """Sort a call's `locals()` into the settings that override its `config`, and what `gather` takes."""
    overrides = {path: arguments.get(name) for name, path in _SETTINGS.items()}
    code = {name: arguments[name] for name in CODE_ARGUMENTS if name in arguments}
    return configure(arguments["config"], overrides), code

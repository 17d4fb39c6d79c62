"""What a loss implies for the reading of a file's labels."""

from dataclasses import replace

from stable_priors.settings.config import Config


def with_label_kind(config: Config) -> Config:
    """Say that the labels are targets if the loss is a named one, since a reader sees only `data`."""
    if not config.model.power or config.data.label_kind:
        return config
    return replace(config, data=replace(config.data, label_kind="targets"))

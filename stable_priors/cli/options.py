"""The flags that every command which trains shares."""

import contextlib
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from stable_priors.pipeline.label_kind import with_label_kind
from stable_priors.settings.config import Config, configure
from stable_priors.settings.tables import FeatureKind, NamedLoss


@dataclass(frozen=True)
class Options:
    config: Path | None = None
    """A TOML file of settings. Flags override it."""
    data: str | None = None
    """digits (the default), mnist, fashion-mnist, cifar10, a table, an .npz or .npy file, or a folder."""
    label: str | None = None
    """The column of a table that holds the labels: its name, or its position, such as --label=-1."""
    model: str | None = None
    """linear (the default), mlp, cnn, lenet5, binary, shel, relu, or package.module:factory."""
    loss: NamedLoss | None = None
    """For regression: bound the mean of min(|error|, cap) / cap, or of its square."""
    loss_cap: float | None = None
    """That cap, in the target's units. Choose it without looking at the sample."""
    features: FeatureKind | None = None
    """The fixed feature map."""
    examples: int | None = None
    """Use only this many rows."""
    steps: int | None = None
    """Steps of gradient descent for the prior."""
    learning_rate: float | None = None
    """Their step size."""
    sigma: float | None = None
    """The prior's standard deviation."""
    neighbours: int | None = None
    """How many neighbouring samples to retrain on."""
    seed: int | None = None
    """Fixes every random choice."""
    distributed: bool = False
    """Share the work with the other hosts of a Slurm job or a TPU pod. Only the first prints and writes."""
    set: tyro.conf.UseAppendAction[tuple[str, ...]] = ()
    """Any other setting, such as prior.folds=3. May be repeated."""

    def settings(self, **overrides: Any) -> Config:
        """Merge the file, the flags and a command's own `overrides`."""
        flags = {
            "data.source": self.data,
            "data.label": self.label,
            "data.examples": self.examples,
            "model.name": self.model,
            "model.loss": self.loss,
            "model.loss_cap": self.loss_cap,
            "features.kind": self.features,
            "prior.steps": self.steps,
            "prior.learning_rate": self.learning_rate,
            "prior.sigma": self.sigma,
            "neighbours.count": self.neighbours,
            "seed": self.seed,
        }
        from_file = configure(self.config)
        assigned = dict(map(assignment, self.set))
        config = with_label_kind(configure(configure(from_file, assigned), flags | overrides))
        if self.config and from_file.data.source and not self.data and "data.source" not in assigned:
            from stable_priors.data.datasets import locate  # pandas is slow to import

            return configure(config, {"data.source": locate(from_file.data.source, self.config)})
        return configure(config, {"data.source": config.data.source or "digits"})


def require_writable(flag: str, path: Path | None) -> None:
    """Refuse a file's name now, and not once the work is done."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise ValueError(f"{flag} must name a file in a folder that exists, got {str(path)!r}")


def start_jax(distributed: bool) -> None:
    """Join the other hosts, or else use this one's compilation cache, which they would not share."""
    from stable_priors.hosts import join_hosts

    if distributed:
        join_hosts()
    else:
        use_compilation_cache()


def use_compilation_cache() -> None:
    """Keep compiled programs between commands, unless the user has chosen a folder for them."""
    import jax
    import pooch

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(pooch.os_cache("stable-priors") / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"--set needs NAME=VALUE, got {text!r}")
    with contextlib.suppress(tomllib.TOMLDecodeError):  # a bare word is a string
        return name, tomllib.loads(f"value = {value}")["value"]
    return name, value

"""All the settings of a run, and how they are read. Nothing below `pipeline` imports this."""

import tomllib
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictBool, TypeAdapter
from pydantic.dataclasses import dataclass

from stable_priors.settings.parsing import parse
from stable_priors.settings.tables import (
    CHECKED,
    CompressionSettings,
    DataSettings,
    DistillationSettings,
    FeatureSettings,
    Fraction,
    Integer,
    ModelSettings,
    Name,
    NeighbourSettings,
    Options,
    PosteriorSettings,
    Predictor,
    PriorSettings,
    RiskSettings,
    Seed,
    TheoremName,
    TrajectorySettings,
)

_LONGEST_FILE = 2**20  # characters


@dataclass(frozen=True, config=CHECKED)
class Config:
    delta: Fraction = 0.05
    seed: Seed = 0
    predictor: Predictor | None = None
    per_class: StrictBool | None = None
    tune_for: TheoremName | None = None
    rule: Name | None = None  # a user's own
    # Runs that could have been tried on this sample, each with its grid.
    searched: Annotated[Integer, Field(ge=1, le=10**100)] | None = None
    data: DataSettings = Field(default_factory=DataSettings)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    prior: PriorSettings = Field(default_factory=PriorSettings)
    recipe: Options = ()
    trajectory: TrajectorySettings = Field(default_factory=TrajectorySettings)
    distillation: DistillationSettings = Field(default_factory=DistillationSettings)
    neighbours: NeighbourSettings = Field(default_factory=NeighbourSettings)
    posterior: PosteriorSettings = Field(default_factory=PosteriorSettings)
    compression: CompressionSettings = Field(default_factory=CompressionSettings)
    risk: RiskSettings = Field(default_factory=RiskSettings)

    @property
    def is_plain(self) -> bool:
        """Whether it asks for no more than a random predictor's whole risk."""
        return self.predictor in (None, "random") and not self.per_class


ConfigSource = Config | Mapping[str, Any] | str | Path | None


def configure(source: ConfigSource = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a Config, nested tables or a TOML file, then apply overrides such as `{"prior.steps": 8}`.

    An override of None is no override.
    """
    tables = as_tables(source if isinstance(source, Config) else parse(Config, read_tables(source)))
    for path, value in (overrides or {}).items():
        table, _, name = path.rpartition(".")
        target = tables.setdefault(table, {}) if table else tables
        if not isinstance(target, dict):
            raise ValueError(f"unknown setting {path!r}: {table!r} is not a table")
        if value is not None:
            target[name] = value
    return parse(Config, tables)


def setting(config: Config, path: str) -> Any:
    """Return the value at a path such as "prior.steps"."""
    table, _, name = path.partition(".")
    return dict(config.recipe).get(name) if table == "recipe" else attrgetter(path)(config)


def as_tables(config: Config) -> dict[str, Any]:
    """Return the nested tables that `configure` reads back."""
    return TypeAdapter(Config).dump_python(config, mode="json", exclude_none=True)


def read_tables(source: Mapping[str, Any] | str | Path | None) -> Mapping[str, Any]:
    if isinstance(source, Mapping | None):
        return source or {}
    if not isinstance(source, str | Path):
        raise ValueError(f"config must be a Config, nested dictionaries or a TOML file, got {source!r}")
    try:
        with Path(source).open(encoding="utf-8-sig") as file:
            if len(text := file.read(_LONGEST_FILE + 1)) > _LONGEST_FILE:
                raise ValueError(f"it is longer than the limit of {_LONGEST_FILE:,} characters")
        return tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read the configuration {str(source)!r} as UTF-8 TOML: {error}") from None

"""Which points share their features and their trajectory, and so their shard."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from stable_priors.models.importing import imported, is_import
from stable_priors.pipeline.user_code import PARTS, UserCode, gather
from stable_priors.settings.config import Config, setting
from stable_priors.sweeps.grid import Grid

# A setting that is not named here keeps points apart, which is slow but never wrong.
_AFTER_THE_TRAJECTORY = ("delta", "tune_for", "rule", "searched", "posterior", "compression", "risk")


@dataclass(frozen=True)
class Point:
    index: int
    config: Config
    code: UserCode


Group = list[Point]


def points_of(grid: Grid, given: dict[str, Any], objects: dict[tuple[str, str], Any]) -> list[Point]:
    """Check every point's settings. `given` are arguments for all, and `objects` are on the axes."""
    load, points = cache(imported), []  # once, so that it is also compiled once
    for index, point in enumerate(grid.points()):
        config = grid.config(point)
        names = {argument: setting(config, path) for argument, (path, _, _) in PARTS.items()}
        names |= {"model": config.model.name, "prior": config.prior.fit or config.prior.kind}
        parts = {argument: load(name) for argument, name in names.items() if is_import(name)}
        parts |= {
            name: objects[key]
            for name, (path, _, _) in PARTS.items()
            if (key := (path, str(point.get(path)))) in objects
        }
        parts |= given
        points.append(Point(index, *gather(config, **parts)))
    return points


def features_of(config: Config) -> Config:
    """Keep only the settings that `pose` reads."""
    read = ("seed", "data", "features", "model", "distillation")
    return Config(**{name: getattr(config, name) for name in read})


def trajectory_of(config: Config) -> Config:
    """Keep only the settings that shape the prior's descent and its neighbours, but for their length."""
    blank = Config()
    prior = replace(config.prior, steps=None, sigma=None, scale=None)
    return replace(config, prior=prior, **{name: getattr(blank, name) for name in _AFTER_THE_TRAJECTORY})


def shard_of(points: Iterable[Point], shard: int, shards: int) -> list[Group]:
    """Return one shard's groups. Each shares a trajectory, and those that share features are adjacent.

    Shards are consecutive stretches in the order of the seeds, so that they cost about the same.
    """
    if not 0 <= shard < shards:
        raise ValueError(f"the shard must be I/N with I from 0 to N - 1, got {shard}/{shards}")
    nested: dict[Config, dict[Config, Group]] = defaultdict(lambda: defaultdict(list))
    for point in sorted(points, key=lambda point: point.config.seed):
        nested[features_of(point.config)][trajectory_of(point.config)].append(point)
    groups = [group for alike in nested.values() for group in alike.values()]
    return [group for place, group in enumerate(groups) if place * shards // len(groups) == shard]

"""`sweep`: run every point of a grid into one folder, which any number of jobs may share."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from stable_priors._runtime.meshes import off_mesh
from stable_priors._util.extensions import Extension
from stable_priors._util.optional import known
from stable_priors._util.progress import track
from stable_priors._util.text import printable
from stable_priors.data.datasets import Dataset, load_dataset, locate
from stable_priors.data.examples import Examples
from stable_priors.pipeline.problem import read_examples
from stable_priors.pipeline.request import package_hash
from stable_priors.pipeline.screening import require_sound
from stable_priors.pipeline.unread import require_read, unread_by_run, without
from stable_priors.pipeline.user_code import CODE_ARGUMENTS, PARTS, UserCode, instance
from stable_priors.runs.certificates import Record
from stable_priors.settings.config import Config, as_tables, configure, read_tables, setting
from stable_priors.settings.tables import FeatureSettings
from stable_priors.sweeps.code_hashes import object_hash, source_hashes, weights_hash
from stable_priors.sweeps.folder import SweepFolder
from stable_priors.sweeps.grid import Grid, flattened
from stable_priors.sweeps.groups import Point, points_of, shard_of
from stable_priors.sweeps.points import Certifier
from stable_priors.sweeps.table import write_table


@off_mesh
def sweep(
    config: Mapping[str, Any] | str | Path,
    out: str | Path,
    *,
    shard: tuple[int, int] = (0, 1),
    x: Any = None,
    y: Any = None,
    test: tuple[Any, Any] | None = None,
    groups: Any = None,
    **code: Any,
) -> pd.DataFrame:
    """Certify each point that the folder does not hold yet, and return `load_sweep(out)`.

    A point that fails is recorded and the rest go on. `table.attrs["shard"]` lists this shard's rows.

    Args:
        config: A TOML file or nested tables: any settings, and under `sweep` a list for each one that varies.
            The lists of `prior.kind`, `rule`, `posterior.objective` and `posterior.family` may hold objects.
        out: The sweep's folder. One that holds other settings, data or code is refused.
        shard: (I, N), to run part I of N, counted from 0.
        x: The inputs, in place of `data.source`.
        y: Their labels.
        test: As for `certify`.
        groups: As for `certify`.
        **code: For every point: `model`, `params`, `weights`, `initial`, `trainable`, `loss`, `prior`,
            `optimiser`, `rule`, `objective`, `posterior` or `callback`, as for `certify`.
    """
    if jax.process_count() > 1:
        raise ValueError("a sweep spreads over hosts by shards, so run it without jax.distributed")
    if (x is None) != (y is None) or (x is None and not (test is None and groups is None)):
        raise ValueError("give a sweep both x and y, or else data.source and neither test nor groups")
    arrays = None if x is None else Dataset(x, y, test, groups)
    given = {name: instance(part) for name, part in code.items() if part is not None}
    grid, objects = _grid(config, given, arrays)
    points = points_of(grid, given, objects)
    data = {source: _examples(source, config, arrays) for source in dict.fromkeys(map(_source, points))}
    points = _checked(points, data, grid)
    hashes = _code_hashes(points, {name: part for name, part in given.items() if name != "callback"}, objects)
    shared = shard_of(points, *shard)
    folder = SweepFolder.claim(Path(out), grid, [one.key for one in data.values()], hashes)

    certifier, jobs = Certifier(grid), [(point, group) for group in shared for point in group]
    for point, group in track(jobs, "Sweep"):
        if folder.is_done(point.index):
            continue
        start = time.perf_counter()
        try:
            outcome = {"status": "done", **certifier.record(point, group, data[_source(point)])}
        except Exception as error:  # a user's code, or a device out of memory, may raise anything
            outcome = {"status": "failed", "error": printable(f"{type(error).__name__}: {error}")}
        folder.write(point.index, {"seconds": time.perf_counter() - start, **outcome})
    table = write_table(folder.path)
    table.attrs["shard"] = sorted(point.index for point, _ in jobs)
    return table


def _grid(
    config: Mapping[str, Any] | str | Path, given: dict[str, Any], arrays: Dataset | None
) -> tuple[Grid, dict[tuple[str, str], Any]]:
    """Read the grid, with a label in place of each object on an axis, and return those objects too."""
    if unknown := sorted(set(given) - set(CODE_ARGUMENTS)):
        raise ValueError(f"sweep has no argument {unknown[0]!r}; a setting goes in its config")
    tables = dict(read_tables(config))
    objects: dict[tuple[str, str], Any] = {}
    axes = list(flattened(tables["sweep"])) if isinstance(tables.get("sweep"), Mapping) else []
    paths = {path: argument for argument, (path, _, _) in PARTS.items()} | {"model.name": "model"}
    for path, values in axes:
        if paths.get(path) in given:
            raise ValueError(f"{paths[path]} is given for every point, and {path} is also an axis")
        if isinstance(values, list | tuple) and any(isinstance(instance(one), Extension) for one in values):
            labels: list[Any] = [getattr(instance(one), "label", one) for one in values]
            objects |= {(path, a): instance(b) for a, b in zip(labels, values, strict=True) if a is not b}
            tables["sweep"] = dict(flattened(tables["sweep"])) | {path: labels}
    grid = Grid.read(tables, None if arrays else "digits")
    if arrays and (grid.settings["data"].get("source") or "data.source" in grid.axes):
        raise ValueError("give a sweep x and y, or data.source, but not both")
    notes = (
        {"data.group": grid.settings["data"].get("group") or "groups"}
        if arrays and arrays.groups is not None
        else {}
    )
    model = UserCode.of(given.get("model")).describe(configure(grid.settings, notes))
    return replace(grid, settings=as_tables(model)), objects


def _source(point: Point) -> Config:
    """Keep only the settings that say which rows a point has, and how they are read."""
    data, features = point.config.data, point.config.features
    columns = FeatureSettings(ignore=features.ignore, categorical=features.categorical, keep=features.keep)
    return Config(data=replace(data, examples=None, threshold=None, shuffle_labels=False), features=columns)


def _examples(source: Config, config: Mapping[str, Any] | str | Path, data: Dataset | None) -> Examples:
    if data is None:
        name = known(source.data.source)
        data = load_dataset(name if isinstance(config, Mapping) else locate(name, Path(config)), source.data)
    examples = read_examples(source, data.x, data.y, data.test, data.groups)
    require_sound(source, examples)
    return examples


def _checked(points: list[Point], data: dict[Config, Examples], grid: Grid) -> list[Point]:
    """Refuse a setting that no point reads, and leave each point only those that it does."""
    unread = [unread_by_run(point.config, point.code, data[_source(point)]) for point in points]
    require_read([(point.config, one) for point, one in zip(points, unread, strict=True)], grid.axes)
    return [
        replace(point, config=without(point.config, one)) for point, one in zip(points, unread, strict=True)
    ]


def _code_hashes(
    points: Sequence[Point], given: dict[str, Any], objects: dict[tuple[str, str], Any]
) -> Record:
    models = {point.config.model.name: known(point.code.model) for point in points}
    paths = ["prior.fit", *(path for path, _, _ in PARTS.values())]
    names = {*models, *(setting(point.config, path) or "" for point in points for path in paths)}
    modules = sorted({name.partition(":")[0] for name in names if ":" in name})
    return {
        "package": package_hash(),
        "modules": {name: sha256 for module in modules for name, sha256 in source_hashes(module).items()},
        "weights": {name: weights_hash(model) for name, model in models.items() if ":" in name},
        "objects": {str(name): object_hash(part) for name, part in (given | objects).items()},
    }

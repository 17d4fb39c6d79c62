"""A sweep as one table, with a row for every point of its grid. Nothing here imports JAX."""

import json
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_string_dtype

from stable_priors._util.atomic import whole_file
from stable_priors._util.text import printable, spreadsheet_text
from stable_priors.bounds.rules import StableCentre
from stable_priors.certificate import Certificate
from stable_priors.data.limits import require_file
from stable_priors.runs.certificates import Record, certificate_of, problem_of
from stable_priors.runs.migration import upgraded
from stable_priors.sweeps.folder import RESULTS, SweepFolder
from stable_priors.sweeps.grid import Grid

_SETTINGS = {"data": "data.source", "model": "model.name", "seed": "seed", "delta": "delta"}
_THEOREM = {"bound": float, "grade": "str", "epsilon": float, "kl": float, "empirical_risk": float}
_OUTCOMES: dict[str, Any] = {
    **{"status": "str", "error": "str", "kind": "str", "m": "Int64", "steps": "Int64"},
    **dict.fromkeys(("learning_rate", "sigma", "scale", "bound"), float),
    **{"grade": "str", "useless": "str", "joint_bound": float, "best": bool},
    **dict.fromkeys(
        ("empirical_risk", "test_risk", "kl", "leak", "distance", "radius", "sensitivity"), float
    ),
    **dict.fromkeys(("proved_sensitivity", "random_sensitivity", "searched_sensitivity", "seconds"), float),
    **{f"theorem{n}_{name}": kind for n in "456" for name, kind in _THEOREM.items()},
}


def load_sweep(folder: str | Path) -> pd.DataFrame:
    """Return a row for every point, done or not. `table.attrs["axes"]` names the columns that were swept.

    This trusts the folder's numbers, and imports nothing that it names.
    """
    sweep = SweepFolder.open(Path(folder))
    try:
        outcomes = _stored_outcomes(sweep) if sweep.is_table_only else _outcomes(sweep)
        table = pd.concat([_settings(sweep.grid), outcomes], axis=1)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the sweep in {str(folder)!r} is damaged: {printable(repr(error))}") from error
    table.attrs["axes"] = list(sweep.grid.axes)
    return table


def write_table(folder: Path) -> pd.DataFrame:
    """Bring results.csv up to date, and return the table.

    Shards that end together may write over each other's. So once no point is missing, each checks the file.
    """
    table = load_sweep(folder)
    while True:
        with whole_file(folder / RESULTS) as file:
            file.write(_as_csv(table))
        table = load_sweep(folder)
        if (table.status == "missing").any() or (folder / RESULTS).read_bytes() == _as_csv(table):
            return table


def _as_csv(table: pd.DataFrame) -> bytes:
    texts = {
        name: table[name].map(spreadsheet_text, na_action="ignore")
        for name in table
        if is_string_dtype(table[name].dropna())
    }
    return table.assign(**texts).to_csv(index=False, lineterminator="\n").encode()


def _settings(grid: Grid) -> pd.DataFrame:
    """The columns that the manifest gives. A user's text comes from there, exactly as it was written."""
    shown = {path: _cells(values) for path, values in grid.axes.items()}
    table = pd.DataFrame(replace(grid, axes=shown).points())
    return table.assign(**{name: _setting(grid, table, path) for name, path in _SETTINGS.items()})


def _setting(grid: Grid, swept: Any, path: str) -> Any:
    table, _, name = path.rpartition(".")
    return swept[path] if path in swept else (grid.settings[table] if table else grid.settings).get(name)


def _cells(values: Any) -> list[Any]:
    """Keep an axis of numbers as it is, and write any other as text."""
    if all(isinstance(value, int | float) for value in values):
        return values
    return [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values]


def _outcomes(sweep: SweepFolder) -> pd.DataFrame:
    grid = sweep.grid
    table = pd.DataFrame(
        {"kind": _setting(grid, point, "prior.kind"), **_row(sweep.outcome(index), grid.size)} | _label(point)
        for index, point in enumerate(grid.points())
    )
    done = table.reindex(columns=["problem", "grade", "joint_bound"]).dropna()
    return _typed(
        table.assign(best=table.index.isin(done.groupby(["problem", "grade"]).joint_bound.idxmin()))
    )


def _label(point: Record) -> Record:
    """Two objects on the axis may be of one kind, so each goes by its label. An import goes by its kind."""
    return {"kind": label} if ":" not in (label := point.get("prior.kind", ":")) else {}


def _stored_outcomes(sweep: SweepFolder) -> pd.DataFrame:
    # Floats are read as text, since pandas' own parser may change their last digit.
    types = defaultdict[str, Any](lambda: str, m="Int64", steps="Int64", best=bool)
    require_file(sweep.path / RESULTS)
    table = pd.read_csv(sweep.path / RESULTS, encoding="utf-8", dtype=types)
    if len(table) != sweep.grid.size:
        raise ValueError(f"{RESULTS} does not have a row for each of the {sweep.grid.size} points")
    return _typed(table)


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    types = _OUTCOMES | {name: float for name in table if "_term_" in name}
    table = table.reindex(columns=list(types))
    if not table.status.isin(("done", "failed", "missing")).all():
        raise ValueError("a point's status is not done, failed or missing")
    return table.astype(types).where(table.notna())  # before pandas 3, a missing text became "nan"


def _row(outcome: Record, points: int) -> Record:
    row = {"status": outcome["status"], "seconds": outcome.get("seconds")}
    if outcome["status"] != "done":
        return row | {"error": outcome.get("error")}
    record = upgraded(outcome["record"])
    prior, certificate = record["prior"], certificate_of(record)
    row |= {name: record[name] for name in ("m", "empirical_risk", "test_risk", "kl")}
    row |= {
        name: prior.get(name) for name in ("kind", "steps", "learning_rate", "sigma", "scale", "distance")
    }
    for n, theorem in record["theorems"].items():
        row |= {f"theorem{n}_{name}": theorem.get(name) for name in _THEOREM}
        row |= {f"theorem{n}_term_{name}": term for name, term in theorem.get("terms", {}).items()}
    return row | {
        "problem": problem_of(record["config"]),
        "leak": record.get("leak"),
        "bound": certificate.bound,
        "grade": certificate.grade,
        "joint_bound": outcome.get("joint_bound") or certificate.among(points).bound,
        "useless": certificate.useless,
        "radius": _radius(certificate),
        "sensitivity": prior.get("sensitivity"),
        "proved_sensitivity": prior.get("sensitivity") if certificate.grade == "certified" else None,
        "random_sensitivity": outcome["random_sensitivity"],
        "searched_sensitivity": outcome["searched_sensitivity"],
    }


def _radius(certificate: Certificate) -> float | None:
    if not isinstance(rule := certificate.rule, StableCentre):
        return None
    return float(rule.sensitivity * rule.radius.multiple(certificate.log_delta - math.log(len(rule.events))))

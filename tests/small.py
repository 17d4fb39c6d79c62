"""A small problem and quick settings, shared so that tests reuse compiled code."""

import json

import numpy as np

import stable_priors as sp
from stable_priors.data.examples import Examples
from stable_priors.pipeline.unread import _is_given, unread_by_run
from stable_priors.pipeline.user_code import PARTS, gather
from stable_priors.priors.kinds import RECIPES
from stable_priors.settings.config import configure, read_tables

QUICK = {
    "features.kind": "none",
    "posterior.steps": 200,
    "posterior.batch_size": 256,
    "risk.draws": 20_000,
    "neighbours.count": 4,
    "neighbours.strategies": ["fresh", "flipped"],
}
QUICK_UNSEEN = {path: value for path, value in QUICK.items() if not path.startswith("neighbours")}


def flags(settings):
    return [part for path, value in settings.items() for part in ("--set", f"{path}={json.dumps(value)}")]


def replace_defaults(monkeypatch, settings):
    """Give these settings to each run that does not name its own, whether or not it reads them."""
    small = {}
    for path, value in settings.items():
        table, name = path.split(".")
        small.setdefault(table, {})[name] = value

    def read_over_small(source):
        given = read_tables(source)
        return {**given, **{name: table | given.get(name, {}) for name, table in small.items()}}

    monkeypatch.setattr("stable_priors.settings.config.read_tables", read_over_small)
    monkeypatch.setattr(
        "stable_priors.pipeline.unread._is_given", lambda c, path: path not in settings and _is_given(c, path)
    )


def one_rate(kind):
    """A single step size for the kinds that descend, and a short compression."""
    recipe = RECIPES[kind]()
    if hasattr(recipe, "compression"):
        return {"compression.steps": 200}
    return {"prior.learning_rate": 4.0} if hasattr(recipe, "learning_rate") else {}


def blobs(m=2000, seed=0):
    """Three overlapping Gaussian classes in six dimensions."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=m)
    return (rng.normal(size=(m, 6)) + 3 * np.eye(6)[y]).astype(np.float32), y


def quick(model="linear", settings=None, **arguments):
    """Return `settings`, and those of QUICK that this run would read."""
    config = configure(None, QUICK | (settings or {}))
    parts = {name: arguments.get(name) for name in ("params", "weights", "trainable", "loss", *PARTS)}
    run = configure(
        config, {"tune_for": arguments.get("tune_for"), "features.kind": arguments.get("features")}
    )
    run, code = gather(run, model, **parts)
    unread = unread_by_run(run, code, Examples(blobs(8)[0], None))
    return configure(
        None, {path: value for path, value in QUICK.items() if path not in unread} | (settings or {})
    )


def certify(model="linear", data=None, settings=None, **arguments):
    return sp.certify(model, *(data or blobs()), config=quick(model, settings, **arguments), **arguments)

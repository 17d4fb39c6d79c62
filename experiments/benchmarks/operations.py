"""Every command and public function, with few steps, on random examples of a given size."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

import stable_priors as sp
from experiments.benchmarks.timing import Timing, with_jax
from stable_priors.cli import main

FEATURES, HYPOTHESES = 100, 1000


def time_all(m: int, classes: int, hidden: list[int]) -> dict[str, list[Timing]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return {name: [with_jax(work)[0]] for name, work in _operations(m, classes, hidden).items()}


def _operations(m: int, classes: int, hidden: list[int]) -> dict[str, Callable[[], Any]]:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((m, FEATURES), np.float32), random.permutation(m) % classes
    losses = random.integers(2, size=(m, HYPOTHESES))
    settings = {
        "data": {"source": "data.npz"},
        "model": {"name": "mlp", "hidden": hidden},
        "prior": {"steps": 1, "learning_rate": 0.01},
        "posterior": {"steps": 5},
        "risk": {"draws": m},
    }
    np.savez("data.npz", x=x, y=y)
    Path("run.toml").write_text(tomli_w.dumps(settings))
    prior = {"learning_rate": 0.01}
    Path("sweep.toml").write_text(
        tomli_w.dumps(settings | {"prior": prior, "sweep": {"prior": {"steps": [1, 2]}}})
    )
    result = cache(lambda: sp.load("run"))
    with_neighbours = "--config run.toml --set neighbours.count=4"
    commands = {
        "`run`, `certify`": "run --config run.toml --out run",
        "`verify`": "verify run",
        "`stability`, `measure_stability`": f"stability {with_neighbours} --steps 2",
        "`compare`": f"compare {with_neighbours} --priors cross-fit proved",
        "`sweep`": "sweep sweep.toml --out sweep",
        "`figures`": "figures sweep",
        "`check`, one part": f"check --only sampling --repeats {m}",
        "`bound`": f"bound maurer --risk 0.1 --kl 100 --m {m} --delta 0.05",
    }
    return {name: partial(command, line) for name, line in commands.items()} | {
        "`load`": lambda: result().certificate.bound,
        "`predict`": lambda: result().predict(x),
        "`predict_mean`": lambda: result().predict_mean(x),
        "`load_sweep`": lambda: len(sp.load_sweep("sweep")),
        "`certify_finite`": lambda: sp.certify_finite(losses).certificate.bound,
    }


def command(line: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if status := main(line.split()):
            raise RuntimeError(f"stable-priors {line} ended with status {status}:\n{printed.getvalue()}")

"""Sweeps that really train. They have the shapes and the ledger of the run folders' tests."""

from collections import Counter

import jax.monitoring
import numpy as np
import pandas as pd
import pytest

import stable_priors as sp
from stable_priors.priors.kinds import measured
from stable_priors.settings.config import as_tables, configure
from stable_priors.stability import centres
from stable_priors.sweeps import points
from tests.small import QUICK, blobs, certify

SETTINGS = {"features.kind": "standardise", "searched": 2}


def tables(folder, axes, **settings):
    np.savez(folder / "blobs.npz", **dict(zip("xy", blobs(), strict=True)))
    config = configure(None, QUICK | SETTINGS | {"data.source": str(folder / "blobs.npz")} | settings)
    return as_tables(config) | {"sweep": axes}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A step sweep, with the calls of its dear stages and the compilations of each point counted."""
    folder, calls, compiled = tmp_path_factory.mktemp("sweep"), Counter(), []
    config = tables(folder, {"prior.steps": [0, 2, 8], "seed": [0, 1]})

    def listener(event, *_, **__):
        compiled[-1] += event.endswith("backend_compile_duration")

    def counted(name, function):
        return lambda *a, **k: calls.update([name]) or function(*a, **k)

    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((points, "pose"), (centres, "descended"), (measured, "measure")):
            patch.setattr(module, name, counted(name, getattr(module, name)))
        record = points.Certifier.record
        patch.setattr(points.Certifier, "record", lambda *a: compiled.append(0) or record(*a))
        jax.monitoring.register_event_duration_secs_listener(listener)
        table = sp.sweep(config, folder / "out")
        jax.monitoring.unregister_event_duration_listener(listener)
    return config, folder / "out", table, calls, compiled


def test_each_seed_has_one_trajectory_and_one_set_of_neighbours(swept):
    assert swept[3] == {"pose": 2, "descended": 2, "measure": 2}


def test_points_of_the_same_shape_compile_once(swept):
    no_steps, with_neighbours, *others = swept[4]
    assert no_steps + with_neighbours > 0
    assert others == [0, 0, 0, 0]


def test_the_step_size_is_fixed_and_sigma_is_tuned(swept):
    table = swept[2]
    assert (set(table.status), set(table.scale), table.learning_rate.nunique()) == ({"done"}, {1}, 1)
    assert table.sigma.nunique() >= 3
    measures = table[["random_sensitivity", "searched_sensitivity", "proved_sensitivity"]].to_numpy()
    assert (measures[table.steps == 0] == 0).all()
    assert (measures[table.steps > 0] > 0).all()
    assert (np.diff(measures) >= 0).all()
    np.testing.assert_allclose(table.filter(like="theorem5_term").sum(axis=1), table.theorem5_bound)


def test_a_point_is_the_run_with_its_settings(swept):
    row = swept[2].iloc[-1]
    settings = SETTINGS | {"prior.steps": 8, "prior.learning_rate": row.learning_rate, "seed": 1}
    run = certify(settings=settings)
    assert row.bound == pytest.approx(run.certificate.bound, rel=1e-6)
    assert row.searched_sensitivity == pytest.approx(run.distances[:, -1].max())
    assert row.random_sensitivity == pytest.approx(run.distances[:2, -1].max())


def test_a_resumed_sweep_gives_the_same_numbers(swept):
    config, out, table, *_ = swept
    (out / "points" / "00002.json").write_text('{"sweep": ')
    assert sp.load_sweep(out).status[2] == "missing"
    pd.testing.assert_frame_equal(
        sp.sweep(config, out).drop(columns="seconds"), table.drop(columns="seconds")
    )


def test_a_step_that_is_proved_does_not_fail_with_its_longer_neighbours(tmp_path):
    config = tables(tmp_path, {"prior.steps": [1, 8]}, **{"prior.learning_rate": 9.0})
    table = sp.sweep(config, tmp_path / "out")
    assert list(table.status) == ["done", "failed"]
    assert "at most 4" in table.error[1]

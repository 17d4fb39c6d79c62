"""A trajectory's run folder: verifying it, here and on another instruction set, and resuming it."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace

import jax
import numpy as np
import optax
import pytest

import stable_priors as sp
from stable_priors.distributions.point import Point
from stable_priors.runs import folder as folders
from stable_priors.runs import rebuilding
from stable_priors.trajectory import walk
from tests.runs.test_runs import failures
from tests.small import blobs, flags

CONFIG = {"model": {"hidden": [32, 32]}, "prior": {"steps": 24}}


def run(out=None, **arguments):
    return sp.certify("mlp", *blobs(), predictor="fixed", config=CONFIG, out=out, **arguments)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trajectory") / "run"
    return folder, run(folder)


def test_the_folder_holds_the_steps_and_names_the_predictor_and_the_leak(stored):
    folder, result = stored
    record, loaded, (x, y) = json.loads((folder / "certificate.json").read_text()), sp.load(folder), blobs()
    assert (record["predictor"], record["draws"], record["kl"]) == ("fixed", None, 0)
    assert record["leak"] == pytest.approx(result.trajectory.leak.sum(), rel=1e-6)
    counted = result.prior.grounds.rows
    assert record["empirical_risk"] == pytest.approx(np.mean(loaded.predict(x)[counted] != y[counted]))
    arguments = {"leak": record["leak"], "folds": record["rule"]["folds"]}
    assert record["bound"] == pytest.approx(
        sp.bounds.jackknife(record["empirical_risk"], 0, record["m"], 0.05, **arguments)
    )
    assert loaded.trajectory.equals(result.trajectory)
    assert failures(folder) == (0, set())


def test_stored_weights_must_not_score_better_than_those_that_the_releases_lead_to(stored, monkeypatch):
    folder, result = stored
    one_more_error = result.certificate.risk.mean + 1 / result.prior.m
    monkeypatch.setattr(rebuilding, "exact_risk", lambda *_: one_more_error)
    assert failures(folder) == (3, {"prior"})


def with_leak(result, leak):
    certificate = replace(result.certificate, rule=replace(result.certificate.rule, leak=leak))
    return replace(result, certificate=certificate)


def with_weights(result, factor):
    centres = jax.tree.map(lambda leaf: factor * leaf, result.prior.centres)
    point = Point(jax.tree.map(lambda leaf: leaf[0], centres))
    return replace(result, prior=replace(result.prior, centres=centres), posterior=point)


FORGERIES = {
    "the leak is": lambda result: with_leak(result, 0.99 * result.certificate.rule.leak),
    "a release lies": lambda result: replace(result, releases=result.releases * np.float32(0.99)),
    "the weights lie": lambda result: with_weights(result, np.float32(1.003)),
    "the table": lambda result: replace(result, trajectory=result.trajectory.assign(distance=0.0)),
    "releases have shape": lambda result: replace(result, releases=result.releases[1:]),
}


@pytest.mark.parametrize("detail", FORGERIES)
def test_a_forgery_with_fresh_hashes_does_not_stand(stored, detail, tmp_path):
    folders.save(FORGERIES[detail](stored[1]), tmp_path, None)
    verdict = sp.verify(tmp_path, *blobs())
    assert verdict.status == 1
    assert any(detail in one.detail for one in verdict.findings if not one.stands)


def test_a_descent_with_no_noise_does_not_stand(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        honest = walk.release
        patch.setattr(walk, "release", lambda means, *rest: honest(means, *rest)._replace(y=means.mean(0)))
        run(tmp_path)
    assert failures(tmp_path) == (1, {"releases"})


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the flags are those of x86")
def test_a_run_from_another_instruction_set_stands(tmp_path):
    x, y = blobs()
    np.savez(tmp_path / "data.npz", x=x, y=y)
    older = {"XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2", "OPENBLAS_CORETYPE": "Nehalem"}
    command = [sys.executable, "-m", "stable_priors", "run", "--data", "data.npz", "--model", "mlp"]
    command += ["--predictor", "fixed", "--out", "run", *flags({"model.hidden": [32, 32], "prior.steps": 24})]
    subprocess.run(command, cwd=tmp_path, env=os.environ | older, check=True, capture_output=True)
    assert not np.array_equal(sp.load(tmp_path / "run").releases, run().releases)
    assert failures(tmp_path / "run") == (0, set())


def test_a_killed_run_goes_on_from_its_last_release(stored, tmp_path, monkeypatch):
    steps, honest = [], walk.release

    def dying(means, sigma, key, step):
        steps.append(step)
        if len(steps) == 10:
            raise KeyboardInterrupt
        return honest(means, sigma, key, step)

    monkeypatch.setattr(walk, "release", dying)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run")
    resumed = run(tmp_path / "run")
    assert steps == [*range(10), *range(9, 24)]
    assert resumed.certificate == stored[1].certificate
    np.testing.assert_array_equal(resumed.releases, stored[1].releases)


def test_a_users_optimiser_is_a_premise_and_is_needed_to_verify(tmp_path):
    optimiser = optax.sgd(0.03, momentum=0.5)
    result = run(tmp_path, optimiser=optimiser)
    assert "own-optimiser" in {premise.id for premise in result.certificate.premises}
    assert failures(tmp_path, optimiser=optimiser) == (0, set())
    assert failures(tmp_path) == (3, {"prior"})


@dataclass(frozen=True)
class Mine(sp.Recipe):
    def build(self, task, sample, seed):
        return sp.priors.trajectory(task, sample, steps=3, seed=seed)


def test_a_users_recipe_keeps_no_releases_so_its_leak_is_measured_again(tmp_path):
    arguments = {"prior": Mine(), "predictor": "fixed", "config": {"model": CONFIG["model"]}}
    result = sp.certify("mlp", *blobs(), out=tmp_path / "honest", **arguments)
    assert failures(tmp_path / "honest", prior=Mine()) == (0, set())
    folders.save(with_leak(result, 1.0), tmp_path / "forged", None)
    assert failures(tmp_path / "forged", prior=Mine()) == (3, {"prior"})


@pytest.mark.parametrize("name", ["trajectory.csv", "releases.npy", "certificate.json"])
def test_a_damaged_file_gets_a_verdict(stored, name, tmp_path):
    path = shutil.copytree(stored[0], tmp_path / "run") / name
    if name == "releases.npy":
        path.unlink()
    else:
        path.write_text(
            re.sub(r'"leak": ([\d.]+)', r'"leak": [\1]', path.read_text()).replace("\n1,", "\none,")
        )
    assert failures(tmp_path / "run") == (1, {"files"})

"""Folders that released versions wrote open whole, verify, and predict as they did."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import stable_priors as sp
from stable_priors.data import format_1
from stable_priors.data.datasets import load_dataset
from stable_priors.data.scattering import scatter
from stable_priors.evaluation import assessment
from stable_priors.pipeline.problem import read_examples
from stable_priors.pipeline.unread import require_read, unread_by_run
from stable_priors.pipeline.user_code import UserCode
from stable_priors.settings.config import configure, setting

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
OWN = runpy.run_path(str(STORED / "own_code.py"))
PREDICTIONS = json.loads((STORED / "predictions.json").read_text(encoding="utf-8"))
X, Y = np.load(STORED.parent / "blobs.npz").values()
TWO = (X, (Y > 0).astype(int))
PRICES = pd.read_csv(STORED / "prices.csv", sep=";", dtype=str, keep_default_na=False)
DIGITS = load_dataset("digits")

# The arrays and the code of the runs that were given any.
GIVEN = {
    "stable": (None, {"prior": sp.Stable(OWN["class_means"], 0.01)}),
    "own-fit": (None, {"prior": sp.CrossFit(OWN["class_means"])}),
    "own-model": (None, {"model": OWN["Network"]()}),
    "own-loss": ((X, X[:, 0]), {"model": OWN["Network"](1), "loss": OWN["absolute"]}),
    "probability": (TWO, {"model": OWN["Probability"]()}),
    "exact-rule": (TWO, {"model": OWN["Network"](1), "loss": OWN["exact_rule"]}),
    "clipping-rule": (TWO, {"model": OWN["Network"](1), "loss": OWN["clipping_rule"]}),
    "digits": ((DIGITS.x, DIGITS.y), {}),
    "frame": ((pd.DataFrame(X, columns=list("abcdef")), Y), {}),
    "text-frame": ((PRICES.drop(columns="y"), PRICES.y), {}),
}


@pytest.fixture(autouse=True)
def beside_the_data(monkeypatch):
    monkeypatch.chdir(STORED)


def test_every_stored_run_is_tested():
    assert {path.name for path in (STORED / "runs").iterdir()} == set(PREDICTIONS)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_stored_run_loads_predicts_and_verifies(name):
    folder, (arrays, code) = Path("runs", name), GIVEN.get(name, (None, {}))
    record = json.loads((folder / "certificate.json").read_text(encoding="utf-8"))
    result = sp.load(folder, code.get("model"))
    assert result.certificate.bound == pytest.approx(record["bound"], rel=1e-9)
    assert [premise.text for premise in result.certificate.premises] == [
        a["text"] for a in record["assumptions"]
    ]
    assert (result.data.sha256, result.config.searched) == (record["data"]["sha256"], 1)

    x = arrays[0] if arrays else format_1.load(result.config.data.source, result.config.data).x
    predicted = result.predict(getattr(x, "iloc", x)[:200], seed=7).tolist()
    assert predicted == (pytest.approx(PREDICTIONS[name], abs=1e-4) if "loss" in code else PREDICTIONS[name])

    verdict = sp.verify(folder, *(arrays or ()), **code)
    # A rule that changes the gradient broke that run's proof, so its prior is not one that a proof covers.
    assert verdict.status == (3 if name == "clipping-rule" else 0), verdict
    assert (verdict.vouched is None) == (name == "clipping-rule")


def test_stored_features_are_refitted_by_the_ffts_that_made_them(monkeypatch):
    def is_by_fourier():
        return "fft" in str(jax.make_jaxpr(lambda x: scatter(x, 2, 1))(np.zeros((1, 4, 4), np.float32)))

    seen = []
    monkeypatch.setattr(
        "stable_priors.runs.verification.feature_difference", lambda *_: seen.append(is_by_fourier()) or 0.0
    )
    assert sp.verify("runs/data-free").status == 0
    assert (seen, is_by_fourier()) == ([True], False)


def test_a_stored_sweep_opens_whole():
    table, stored = sp.load_sweep("sweep"), pd.read_csv("sweep/results.csv")
    assert table.status.tolist() == ["done"] * 4
    numbers = stored.select_dtypes("number").dropna(axis=1, how="all").columns
    np.testing.assert_allclose(table[numbers].astype(float), stored[numbers], rtol=1e-9)


def test_a_reworded_premise_still_verifies_and_a_missing_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(assessment, "IID", replace(assessment.IID, text="the examples are drawn alike"))
    assert sp.verify("runs/data-free").status == 0

    copy = shutil.copytree("runs/data-free", tmp_path / "run")
    record = json.loads((copy / "certificate.json").read_text())
    del record["assumptions"][1]
    (copy / "certificate.json").write_text(json.dumps(record))
    (failed,) = (finding for finding in sp.verify(copy).findings if not finding.stands)
    assert "premises.classes" in failed.detail


def test_a_stored_run_does_not_guess_a_decimal_mark_that_its_own_medians_deny():
    with pytest.raises(ValueError, match="pass numbers"):
        sp.load("runs/text-frame").predict(
            pd.DataFrame({"price": ["7.345"], "weight": ["5"], "town": ["Bonn"]})
        )


@pytest.mark.parametrize("name", ["compression", "data-free", "mlp", "proved"])
def test_a_stored_configuration_is_not_refused_for_what_was_filled_in(name):
    stored = configure(Path("runs", name, "config.toml"))
    config = replace(stored, neighbours=sp.Config().neighbours)
    unread = unread_by_run(config, UserCode(), read_examples(config, X, Y))
    assert any(setting(config, path) != setting(sp.Config(), path) for path in unread)
    require_read([(config, unread)])

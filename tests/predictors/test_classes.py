"""Each class's bound, and training for one."""

import json
import math

import numpy as np
import pytest
from scipy import stats

import stable_priors as sp
from stable_priors.cli import main
from tests.small import QUICK_UNSEEN, blobs, certify, flags

CROSS_FIT = {"prior.kind": "cross-fit", "prior.learning_rate": 4.0, "per_class": True}


def frauds(m=4000, seed=0):
    random = np.random.default_rng(seed)
    is_fraud = random.random(m) < 0.08
    return random.normal(size=(m, 6)) + 2.0 * is_fraud[:, None] * np.eye(6)[0], np.where(
        is_fraud, "fraud", "fine"
    )


@pytest.mark.parametrize("predictor", ["random", "fixed", "mean"])
def test_each_class_is_counted_apart_and_all_hold_together(predictor, tmp_path):
    (x, y), result = (
        frauds(),
        certify(data=frauds(), settings=CROSS_FIT | {"predictor": predictor}, out=tmp_path),
    )
    whole, (new_x, new_y) = result.certificate, frauds(40_000, seed=1)
    assert whole.delta == 0.05 and whole.ledger.runs == 3 and whole.ledger.candidates % 3 == 0
    for label, one in sp.load(tmp_path).per_class.items():
        assert (one.rule.m, one.bound) == ((y == label).sum(), result.per_class[label].bound)
        assert np.mean(result.predict(new_x[new_y == label]) != label) < one.bound
        if predictor != "mean":
            wrong = result.predict(np.tile(x[y == label], (20, 1))) != label
            assert one.risk.mean == pytest.approx(wrong.mean(), abs=0.025 if one.risk.draws else 1e-9)
            complexity = whole.terms.kl + math.log(2 * math.sqrt(4000)) - 2 * whole.log_delta
            assert one.bound == pytest.approx(sp.bounds.kl_inverse(one.risk_bound, complexity / one.rule.m))
    assert whole.balanced_bound == pytest.approx(np.mean([one.bound for one in whole.per_class]))
    assert sp.verify(tmp_path, x, y).status == 0

    record = json.loads((tmp_path / "certificate.json").read_text())
    record["per_class"][1]["empirical_risk"] /= 2
    (tmp_path / "certificate.json").write_text(json.dumps(record))
    assert "risk" in [one.claim for one in sp.verify(tmp_path, x, y).findings if not one.stands]


def test_training_trades_the_common_class_for_the_rare_one():
    aims = {}, {"posterior.balanced": True}, {"posterior.favour": "fraud"}
    plain, balanced, favoured = (certify(data=frauds(), settings=CROSS_FIT | aim) for aim in aims)
    assert (
        plain.per_class["fraud"].bound > balanced.per_class["fraud"].bound > favoured.per_class["fraud"].bound
    )
    assert balanced.certificate.balanced_bound < plain.certificate.balanced_bound - 0.05


def test_a_hold_out_class_has_its_binomial_tail_and_an_empty_one_has_1():
    settings = CROSS_FIT | {"prior.kind": "hold-out", "model.classes": 4, "prior.steps": 16}
    result = certify(settings=settings)
    first, m = result.per_class[0], result.per_class[0].rule.m
    errors = round(first.risk.mean * m)
    assert first.bound == pytest.approx(stats.beta.isf(0.05 / 5, errors + 1, m - errors))
    assert (result.per_class[3].rule.m, result.per_class[3].bound) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"groups": np.arange(2000) // 2}, "cannot go with groups"),
        ({"posterior.favour": 7}, {}, "the classes are"),
        ({"posterior.favour": 1, "posterior.balanced": True}, {}, "only one of"),
    ],
)
def test_refusals(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        certify(settings=CROSS_FIT | settings, **arguments)


def test_the_command_prints_every_class(tmp_path, capsys):
    np.savez(tmp_path / "blobs.npz", **dict(zip("xy", blobs(), strict=True)))
    command = ["run", "--data", str(tmp_path / "blobs.npz"), "--per-class", "--learning-rate", "4"]
    assert main([*command, "--out", str(tmp_path / "run"), *flags(QUICK_UNSEEN)]) == 0
    printed = capsys.readouterr().out
    assert "class 2" in printed and "balanced error" in printed

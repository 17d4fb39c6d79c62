"""Regression under the named losses: the losses, the targets' scaling, the proofs, and whole runs."""

import json
import shutil
from dataclasses import replace
from fractions import Fraction

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import stable_priors as sp
from stable_priors.checks.regression import sensitivities
from stable_priors.cli import main
from stable_priors.data.datasets import load_dataset
from stable_priors.data.targets import Scaling, look_measured
from stable_priors.exports.standalone import Predictor
from stable_priors.models.losses import CappedError
from stable_priors.pipeline.problem import prepare
from stable_priors.pipeline.request import Request
from stable_priors.pipeline.screening import screened
from stable_priors.pipeline.summary import guarantee
from stable_priors.pipeline.user_code import gather
from stable_priors.priors.constructors import provable
from stable_priors.runs.certificates import problem_of
from stable_priors.settings.config import as_tables, configure
from stable_priors.settings.tables import DataSettings, ModelSettings
from tests.small import flags

ORIGIN, CAP = 1.7e9, 30.0  # float32 counts in steps of 128 here
NAMED = {"model.loss": "absolute", "model.loss_cap": CAP}
QUICK = {"posterior.steps": 100, "risk.draws": 20_000}


def table(m=600, seed=0):
    """Whole-number targets that grow with the length of the row, and not only with its direction."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(m, 2))
    return x * [1e-3, 1e4], np.round(ORIGIN + 10 * x[:, 0] + rng.normal(size=m))


X, Y = table()


def screen(y, settings=None, model=None, x=X, **arguments):
    request = Request.of(*gather(configure(None, settings), model, **arguments), x[: len(y)], y)
    return screened(request.config, request.code, request.examples)


@pytest.mark.parametrize(
    ("power", "losses"),
    [(1, [0, 0.25, 0.5, 1, 1]), (2, [0, 0.0625, 0.25, 1, 1])],
    ids=["absolute", "squared"],
)
def test_the_cap_is_an_error_under_both_losses(power, losses):
    errors = np.array([0.0, -50, 100, 200, -1e9])
    assert CappedError(power, 200.0)([errors + 7], 7.0) == pytest.approx(losses, abs=1e-6)


def test_rounding_never_lowers_the_loss():
    scaling, rng = Scaling(ORIGIN, 3.0), np.random.default_rng(0)
    y = ORIGIN + 10 ** rng.uniform(0, 9, 300)
    outputs = scaling.scaled(y + rng.normal(size=300))
    scored = np.asarray(CappedError(1, CAP / 3)(jnp.asarray(outputs)[None], jnp.asarray(scaling.scaled(y))))
    for output, target, loss in zip(outputs.tolist(), y, scored.tolist(), strict=True):
        error = abs(Fraction(ORIGIN) + 3 * Fraction(output) - Fraction(target))
        assert loss >= min(error / Fraction(CAP), 1)


@pytest.mark.parametrize(
    ("y", "origin", "unit"),
    [([1, 2, 3, 4, 1e30], 3, 2.4), ([0, 0, 0, 0, 100], 0, 1.6), ([5, 5, 5], 5, 8)],
    ids=["an outlier", "mostly zero", "constant"],
)
def test_the_scaling_is_robust(y, origin, unit):
    scaling = Scaling.fit(np.array(y, float), cap=8.0)
    assert scaling.origin == origin
    assert unit / 2**0.25 < scaling.unit < unit * 2**0.25


def test_outputs_are_converted_in_float64():
    assert Scaling(1.7e9, 2.0).in_units(jnp.array([0.5], jnp.float32)).tolist() == [1_700_000_001]


def test_a_cap_beyond_unscaled_float32_is_refused():
    with pytest.raises(ValueError, match="scale_targets"):
        CappedError.of(ModelSettings(loss="absolute", loss_cap=1e24), 1.0)


def test_an_export_keeps_a_far_origin_out_of_its_program(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 2))
    y = 1.7e9 + 5 * x[:, 0]
    result = sp.certify(
        "linear",
        x,
        y,
        loss="absolute",
        loss_cap=10,
        prior="hold-out",
        config={"prior": {"steps": 64, "learning_rate": 1}},
    )
    sp.export(result, tmp_path)
    shipped = Predictor(tmp_path)
    assert list(shipped.run(x)) == ["outputs"]
    assert np.abs(shipped.predict(x) - y).clip(max=10).mean() / 10 < result.certificate.bound < 0.5


@pytest.mark.parametrize("features", ["auto", "none"])
def test_only_the_slice_scales_the_targets_and_it_is_not_counted(features):
    config = configure(None, NAMED | {"features.kind": features})
    problem = prepare(config, X, Y)
    assert (problem.sample.size, len(problem.set_aside)) == (570, 30)
    assert not set(problem.rows) & set(problem.set_aside)
    assert problem.scaling.origin == np.median(Y[problem.set_aside])
    other = Y.copy()
    other[problem.rows] *= -5
    assert prepare(config, X, other).scaling == problem.scaling


def test_a_model_trained_on_the_sample_keeps_its_own_units():
    problem = screen(Y, NAMED, jnp.dot, params=np.ones(2), weights="trained-on-sample")
    assert (problem.scaling, problem.sample.size) == (Scaling(0, 1), 600)


def test_the_baseline_weighs_groups_equally():
    sample = sp.data.Sample(np.zeros((7, 1)), np.array([0, 0, 0, 0, 0, 4, 6.0])).grouped([0] * 5 + [1, 2])
    assert CappedError(1, 10.0).baseline(sample) == pytest.approx((4 + 0 + 2) / 30, abs=1e-6)


def test_the_linear_regressors_sensitivity_holds_on_every_sample_of_extreme_points():
    assert [finding.verdict for finding in sensitivities()] == ["holds", "holds", "caught", "caught"]


@pytest.mark.parametrize(("model", "steps"), [("linear", 2), ("mlp", 1), ("mlp", 2)])
def test_the_constants_of_the_proofs_hold_for_unbounded_inputs_and_targets(model, steps):
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(400, k)) * 10 ** rng.uniform(-2, top, (400, 1)) for k, top in ((3, 5), (1, 15)))
    sample = sp.data.Sample(x.astype(np.float32), y[:, 0].astype(np.float32))
    sizes = {"hidden": [4]} if model == "mlp" else {}
    task = provable(sp.models.task(model, sample, loss="squared", loss_cap=2.0, **sizes), steps, clip=0.7)
    start, unravel = jax.flatten_util.ravel_pytree(task.initial)
    gradients = jax.jit(
        jax.vmap(jax.grad(lambda w, *row: task.training_loss(unravel(w), *row)), (None, 0, 0))
    )
    first = np.asarray(gradients(start, *sample))
    assert 0.9 < np.linalg.norm(first, axis=1).max() / task.convexity.first_gradient < 1 + 1e-5
    for length in (0.3, 100) if steps > 1 else ():
        move = (length * rng.normal(size=start.shape)).astype(np.float32)
        later = np.asarray(gradients(start + move, *sample))
        assert np.linalg.norm(later, axis=1).max() < task.convexity.lipschitz * (1 + 1e-5)
        # Co-coercivity: what convexity and smoothness give, and what keeps two runs from parting.
        change = later - first
        assert np.all((change**2).sum(1) <= task.convexity.smoothness * (change @ move) * (1 + 1e-4) + 1e-6)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "time": Y}).to_csv(folder / "t.csv", index=False)
    data = ["--data", str(folder / "t.csv"), "--label", "time", "--out", str(folder / "run")]
    assert main(["run", *data, "--loss", "squared", "--loss-cap", str(CAP), *flags(QUICK)]) == 0
    return folder / "run"


def test_a_stored_run_predicts_in_the_targets_units_within_its_bound(run):
    result, (x, y) = sp.load(run), table(4000, seed=1)
    errors, certificate = np.minimum(np.abs(result.predict(x, seed=0) - y), CAP), result.certificate
    assert np.sqrt(np.mean(errors**2)) < 2.5  # on rows of unit norm, no linear map gets below 4.5
    assert np.mean((errors / CAP) ** 2) < certificate.bound < certificate.baseline
    assert certificate.baseline == pytest.approx(np.mean((Y - np.median(Y)) ** 2) / CAP**2, abs=0.005)
    assert (certificate.grade, certificate.useless) == ("certified", None)
    assert replace(certificate, baseline=0.001).useless == "no better than the median"
    said = float(guarantee(result).split("capped at 30, of at most ")[1].split()[0])
    assert 0 <= said - CAP * certificate.bound**0.5 < 0.01


def test_verify_needs_no_code_and_checks_the_scaling(run):
    assert sp.verify(run).status == 0
    record = json.loads((run / "certificate.json").read_text())
    edited = run.with_name("edited")
    shutil.copytree(run, edited)
    record["data"]["scaling"]["origin"] += 1
    (edited / "certificate.json").write_text(json.dumps(record))
    verdict = sp.verify(edited)
    assert verdict.status == 1
    assert "scaling" in verdict.findings[-1].detail


def test_losses_and_caps_are_different_problems():
    cases = [NAMED, NAMED | {"model.loss_cap": 31}, NAMED | {"model.loss": "squared"}, {}]
    assert len({problem_of(as_tables(configure(None, case))) for case in cases}) == 4
    other_model = configure(None, NAMED | {"model.name": "mlp"})
    assert problem_of(as_tables(other_model)) == problem_of(as_tables(configure(None, NAMED)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"loss_cap": None}, "needs a cap"),
        ({"loss_cap": 0}, "model.loss_cap"),
        ({"loss": None}, "model.loss_cap would be ignored"),
        ({"loss": "huber"}, "'absolute', 'squared'"),
        ({"y": np.c_[Y, Y]}, "one target for each example"),
        ({"y": Y.astype(str)}, "real numbers"),
        ({"y": np.where(np.arange(600) == 5, np.nan, Y)}, "at row 5"),
        ({"config": {"data": {"threshold": 3}}}, "data.threshold"),
        ({"config": {"data": {"label_kind": "classes"}}}, "needs real targets"),
        ({"config": {"model": {"classes": 3}}}, "model.classes would be ignored"),
        ({"model": lambda w, x: w * x, "params": np.ones(2), "weights": "independent"}, "one output"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        sp.certify(**{"model": "linear", "x": X, "y": Y, "loss": "absolute", "loss_cap": CAP} | arguments)


def test_measurements_are_told_from_classes():
    rng = np.random.default_rng(0)
    claims = np.where(rng.random(900) < 0.7, 0, rng.lognormal(7, 1, 900))
    for measured in (rng.gamma(4, 35, 442) + 25, rng.lognormal(12, 0.4, 1500), claims):
        assert look_measured(measured.round())
    codes = rng.choice(10**5, 200, replace=False)
    numbered = [
        rng.integers(k, size=m) + first for k, m, first in ((77, 99, 0), (1000, 400, 1), (1000, 2500, 5001))
    ]
    for classes in (
        *numbered,
        rng.zipf(1.5, 5000) % 1000,
        rng.choice(codes, 4000),
        rng.integers(10, size=12),
    ):
        assert not look_measured(classes)


@pytest.mark.parametrize(
    ("y", "arguments", "pointer"),
    [
        (Y * 7, {}, "--loss"),
        (Y + 0.5, {}, "--loss"),
        (7 * Y.astype(int), {"loss": lambda *_: 0.5}, "targets"),
    ],
)
def test_measurements_are_refused_as_classes(y, arguments, pointer):
    with pytest.raises(ValueError, match=pointer):
        screen(y[:100], **arguments)


def test_the_kind_of_the_labels_can_be_said():
    y = 7 * Y[:100].astype(int)
    assert len(screen(y, {"data.label_kind": "classes"}).classes) == len(set(y))
    assert not screen(y, {"data.label_kind": "targets"}, loss=lambda *_: 0.5).task.classes


@pytest.mark.parametrize(
    ("cells", "targets"),
    [
        (["151.0", "75.0", "3"], [151, 75, 3]),
        (["1.5", "1.50"] * 10, [1.5] * 20),
        (["0"] * 40 + ["9000"], [0] * 40 + [9000]),
        (['"$1,200.50"', "$3.25", "$0.75"], [1200.5, 3.25, 0.75]),
    ],
)
def test_a_files_targets_are_read_as_a_column_of_numbers(tmp_path, cells, targets):
    (path := tmp_path / "t.csv").write_text("a,y\n" + "".join(f"0.5,{cell}\n" for cell in cells))
    y = load_dataset(str(path), DataSettings(label="y", label_kind="targets")).y
    assert (y.dtype, y.tolist()) == (np.float64, targets)


@pytest.mark.parametrize(
    ("cell", "cause"), [("high", "must be a number"), ("NA", "missing"), ("inf", "infinite")]
)
def test_a_bad_target_is_named_by_its_line(tmp_path, cell, cause):
    (path := tmp_path / "t.csv").write_text(f"a,y\n1,2.5\n2,{cell}\n4,3.5\n")
    with pytest.raises(ValueError, match=f"line 3.*{cause}"):
        load_dataset(str(path), DataSettings(label="y", label_kind="targets"))

"""`Result.transfer` bounds any predictor by its disagreement with the certified one, on fresh rows only."""

import hashlib
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import stable_priors as sp
from stable_priors.certificate import Premise
from stable_priors.data.independence.overlap import fingerprints, require_fresh
from stable_priors.runs.folder import save
from stable_priors.settings.config import configure
from tests.small import blobs, certify, one_rate
from tests.test_certify_hold_out import WORDS, nearest, tail

X, Y = blobs()
FRESH, _ = blobs(1000, seed=1)
OLD = "rows of the sample or of its set-aside slice"


def hold_out(x, y, settings=None, **arguments):
    return certify(
        data=(x, y), prior="hold-out", settings=one_rate("hold-out") | (settings or {}), **arguments
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("transfer") / "run"
    hold_out(X, Y, {"features.kind": "standardise"}, out=out)
    return out


@pytest.fixture(scope="module")
def result(folder):
    return sp.load(folder)


def test_the_bound_adds_the_tail_of_the_disagreements(result):
    differing = np.sum(result.predict(FRESH) != nearest(FRESH))
    transfer = result.transfer(nearest, FRESH, 0.01)
    assert differing and transfer.bound - result.certificate.bound == tail(differing, 1000, 0.01)
    assert (transfer.delta, transfer.grade, transfer.useless) == (pytest.approx(0.06), "certified", None)
    assert set(result.certificate.premises) < set(transfer.premises)
    assert result.transfer(nearest, FRESH, searched=5).bound == pytest.approx(transfer.bound)
    assert result.transfer(lambda x: (nearest(x) + 1) % 3, FRESH).bound == 1


def test_an_estimate_stays_an_estimate(result):
    measured = replace(result.certificate, premises=(Premise("guess", "measured", "a guess"),))
    assert replace(result, certificate=measured).transfer(nearest, FRESH).grade == "estimate"


def test_a_random_predictor_draws_afresh_for_each_row_and_call():
    result = certify(prior="data-free", settings={"posterior.steps": 0, "prior.sigma": 1.0})  # it guesses
    rates = [result.transfer(nearest, FRESH).disagreement.risk.mean for _ in range(8)]
    assert len(set(rates)) > 1
    np.testing.assert_allclose(rates, 2 / 3, atol=0.09)


@pytest.mark.parametrize(
    "copy",
    [
        lambda x: x[::-1],
        lambda x: x.astype(np.float64).tolist(),
        lambda x: x.astype(np.float16),
        lambda x: jnp.asarray(x, jnp.bfloat16),
        np.asfortranarray,
        pd.DataFrame,
    ],
)
def test_one_old_row_is_refused_in_any_container(result, copy):
    assert result.transfer(nearest, copy(FRESH)).bound < 0.2
    with pytest.raises(ValueError, match=f"^1 of the 1,001 rows of x_fresh are {OLD}.*Collect new"):
        result.transfer(nearest, copy(np.vstack([FRESH, X[7:8]])))


def test_the_slice_is_refused_too_but_not_rows_that_the_run_left_out(result):
    assert result.config.features.set_aside
    with pytest.raises(ValueError, match=r"^2,000 of the 2,000"):
        result.transfer(nearest, X)
    with pytest.raises(ValueError, match=r"^2,000 of the 3,000"):
        x, y = blobs(3000)
        hold_out(x, y, {"features.kind": "standardise", "data.examples": 2000}).transfer(nearest, x)


def table(x):
    size = np.where(x[:, 4] > 1, np.nan, x[:, 4])
    return pd.DataFrame(x[:, :3], columns=[*"abc"]).assign(
        size=size, coat=np.where(x[:, 5] > 0, "Red", "tan")
    )


def test_a_tables_rows_are_known_by_the_columns_that_it_reads(tmp_path):
    settings = {"features.kind": "standardise", "features.ignore": ["note"]}
    hold_out(table(X).assign(note="old"), WORDS[Y], settings, out=tmp_path)
    result = sp.load(tmp_path)

    def predict(frame):
        return WORDS[nearest(frame[[*"abc"]])]

    assert result.transfer(predict, table(FRESH)).bound < 0.2
    old = table(X)[:50].assign(note="new")
    for copy in (old, old.iloc[:, ::-1], old.astype({"coat": "category", "a": np.float64})):
        with pytest.raises(ValueError, match=r"^50 of the 50"):
            result.transfer(predict, copy)
    assert result.transfer(predict, old.assign(coat=np.where(old.coat == "Red", "tan", "Red"))).bound < 1


@pytest.mark.parametrize(("levels", "columns"), [(2, 3), (2, 11), (4, 7), (10, 5)])
def test_discrete_rows_may_equal_the_samples_as_often_as_chance_explains(levels, columns):
    source = np.random.default_rng(0)
    x, *batches = np.floor(levels * source.random((21, 1000, columns)) ** 2)
    touched = fingerprints(x, np.arange(1000))
    for fresh in batches:
        require_fresh(fresh, touched, repeats_are_real=False)
    for is_real in (False, True):
        for old in [x[::-1]] if columns == 3 else [x[::-1], x[:300], np.vstack([x[:500], batches[0][:500]])]:
            with pytest.raises(ValueError, match=OLD):
                require_fresh(old, touched, is_real)


def test_fingerprints_tell_rows_apart_and_never_change():
    signs = np.unique(np.random.default_rng(0).choice([-1.0, 1.0], (20_000, 40)), axis=0)
    assert [len(set(one)) for one in fingerprints(signs, np.arange(len(signs))).tolist()] == [len(signs)] * 3
    first, second = struct.unpack("<2Q", hashlib.shake_128(b"columns").digest(16))
    stored = fingerprints(np.array([[1.0, -2.0, -0.0]]), np.arange(1))
    assert stored[2, 0].item() == (0x3F800000 * first + 0xC0000000 * second) % 2**64


def test_a_match_may_be_declared_natural_but_the_sample_itself_may_not(result):
    real = {"data": {"repeats": "real"}}
    transfer = result.transfer(nearest, np.vstack([FRESH, X[:1]]), config=real)
    assert "real-repeats" in {one.id for one in transfer.premises}
    with pytest.raises(ValueError, match=OLD):
        result.transfer(nearest, X[:100], config=real)


def test_copies_among_the_fresh_rows_are_refused_or_count_once(result):
    with pytest.raises(ValueError, match="repeat another's inputs"):
        result.transfer(nearest, np.tile(FRESH, (3, 1)))
    dropped = result.transfer(nearest, np.tile(FRESH, (3, 1)), config={"data": {"repeats": "copies"}})
    assert dropped.bound == result.transfer(nearest, FRESH).bound


@pytest.mark.parametrize(
    ("predict", "arguments", "cause"),
    [
        (lambda x: x[:, :3], {}, "argmax"),
        (lambda x: nearest(x) + 1, {}, "label 3, and the run's classes"),
        (lambda x: nearest(x).astype(str), {}, "label '0', and the run's classes"),
        (nearest, {"delta": 0.96}, "add up to 1.01"),
        (nearest, {"delta": 0}, "delta"),
        (nearest, {"config": {"seed": 1}}, "would ignore"),
    ],
)
def test_bad_arguments_are_refused(result, predict, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        result.transfer(predict, FRESH, **arguments)


def test_only_the_zero_one_loss_of_single_rows_is_transferred(result):
    for other in (
        replace(result, config=configure(result.config, {"model.loss": "custom"})),
        replace(result, config=configure(result.config, {"data.group": "groups"})),
        replace(result, data=replace(result.data, target_shape=(4,))),
    ):
        with pytest.raises(ValueError, match="needs the 0-1 loss"):
            other.transfer(nearest, FRESH)


def test_a_folder_of_format_1_cannot_tell_fresh_rows():
    with pytest.raises(ValueError, match=r"without fingerprints.*certify again"):
        sp.load(Path(__file__).parent / "fixtures/run-format-1").transfer(nearest, FRESH)


def test_verify_checks_the_fingerprints(folder, result, tmp_path):
    assert sp.verify(folder, X, Y).status == 0
    save(replace(result, touched=result.touched[:, 1:]), tmp_path / "forged", None)
    assert "fingerprints" in sp.verify(tmp_path / "forged", X, Y).findings[-1].detail
    (shutil.copytree(folder, tmp_path / "cut") / "rows.npy").unlink()
    with pytest.raises(ValueError, match="damaged"):
        sp.load(tmp_path / "cut")


def test_a_few_old_rows_of_a_discrete_table_are_refused_and_as_few_new_ones_are_not():
    old, new = np.split(np.random.default_rng(0).integers(2, size=(4200, 11)).astype(np.float32), [4000])
    touched = fingerprints(old, np.arange(4000))
    require_fresh(new, touched, repeats_are_real=False)
    with pytest.raises(ValueError, match="more than chance explains"):
        require_fresh(old[:200], touched, repeats_are_real=True)

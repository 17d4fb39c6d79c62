"""`certify_hold_out` takes any function from inputs to labels."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import brentq
from scipy.stats import beta, entropy
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import stable_priors as sp
from stable_priors.checks import Plan, run_checks
from tests.small import blobs

X, Y = blobs(500, seed=1)
WORDS = np.array(["cat", "dog", "eel"])


def nearest(x):
    return np.asarray(x)[:, :3].argmax(1)


def tail(errors, rows, delta=0.05):
    """Clopper and Pearson's upper limit."""
    return pytest.approx(beta.isf(delta, errors + 1, rows - errors), rel=1e-9)


ERRORS = np.sum(nearest(X) != Y)


def test_the_bound_is_the_binomial_tail_and_names_its_premises():
    certificate = sp.certify_hold_out(nearest, X, Y, 0.01)
    assert (certificate.bound, certificate.delta) == (tail(ERRORS, 500, 0.01), 0.01)
    assert (certificate.grade, certificate.useless) == ("certified", None)
    assert [one.id for one in certificate.premises] == ["iid", "held-out", "row-by-row"]
    assert sp.certify_hold_out(nearest, X, Y, searched=20).bound == tail(ERRORS, 500, 0.05 / 20)
    assert sp.certify_hold_out(lambda x: np.zeros(len(x), int), X, Y).useless


@pytest.mark.parametrize(
    ("predict", "x", "y"),
    [
        (lambda x: nearest(x)[:, None], X, Y),
        (nearest, X, Y[:, None]),
        (lambda x: nearest(x).astype(np.float32), X.tolist(), Y.tolist()),
        (lambda x: WORDS[nearest(x)].tolist(), X, pd.Series(WORDS[Y], dtype="category")),
        (lambda x: pd.Series(nearest(x[["a", "b", "c"]])), pd.DataFrame(X, columns=[*"abcdef"]), Y),
        (lambda x: nearest(x["left"]), {"left": X[:, :3], "right": X[:, 3:]}, Y),
        (lambda x: nearest(x.toarray()), scipy.sparse.coo_matrix(X), Y),
        (nearest, np.where(np.arange(6) == 5, np.nan, X), Y),
        (lambda x: [row[:3].argmax() for row in x], [row[: 3 + at % 3] for at, row in enumerate(X)], Y),
        (lambda _: nearest(X), X, Y),
    ],
)
def test_containers_and_kinds_of_label_do_not_matter(predict, x, y):
    assert sp.certify_hold_out(predict, x, y).bound == tail(ERRORS, 500)


def test_a_scikit_learn_pipeline_on_texts():
    texts = [f"{word} number {abs(row[5])}" for word, row in zip(WORDS[nearest(X)], X, strict=True)]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts[:200], WORDS[Y[:200]])
    errors = np.sum(model.predict(texts[200:]) != WORDS[Y[200:]])
    assert sp.certify_hold_out(model.predict, texts[200:], WORDS[Y[200:]]).bound == tail(errors, 300)
    with pytest.raises(ValueError, match="600 of the 900 inputs repeat"):
        sp.certify_hold_out(model.predict, texts[200:] * 3, np.tile(WORDS[Y[200:]], 3))
    with pytest.raises(ValueError, match="predict method, got a Pipeline"):
        sp.certify_hold_out(model, texts[200:], WORDS[Y[200:]])


def test_a_pytorch_network_must_be_in_evaluation_mode():
    torch = pytest.importorskip("torch")
    network = torch.nn.BatchNorm1d(3)
    x, y = torch.tensor(X[:, :3], requires_grad=True), torch.tensor(Y)
    with pytest.raises(ValueError, match=r"eval\(\)"):
        sp.certify_hold_out(lambda x: network(x).argmax(1), x, y)
    network.reset_running_stats()
    network.eval()
    assert sp.certify_hold_out(lambda x: network(x).argmax(1), x, y).bound == tail(ERRORS, 500)
    assert sp.certify_hold_out(lambda x: x.argmax(1), x.bfloat16(), y).bound < 0.1
    with pytest.raises(ValueError, match="argmax"):
        sp.certify_hold_out(network, x, y)


@pytest.mark.parametrize(
    ("predict", "y", "cause"),
    [
        (lambda x: x[:, :3], Y, "argmax"),
        (nearest, np.eye(3)[Y], "y_held_out needs one label.*one-hot"),
        (lambda x: x[:, :1], Y, "not scores"),
        (nearest, X[:, 0], "y_held_out must hold labels"),
        (lambda x: nearest(x)[1:], Y, "each of 500 rows"),
        (lambda x: 0, Y, "each of 500 rows"),
        (nearest, Y[1:], "each of 500 rows"),
        (lambda x: np.where(x[:, 0] > 4, np.nan, nearest(x)), Y, "missing label"),
        (nearest, Y.astype(str), "words never equal numbers"),
        (nearest, Y + 1, "label 0, which no row has"),
        (lambda x: nearest(x - x.mean(0)), Y, "comes with other rows"),
    ],
)
def test_what_is_not_one_label_for_each_row_is_refused(predict, y, cause):
    with pytest.raises(ValueError, match=cause):
        sp.certify_hold_out(predict, X, y)


def test_a_random_predictor_and_one_that_abstains_are_scored():
    source = np.random.default_rng(0)
    assert 0.6 < sp.certify_hold_out(lambda x: source.integers(3, size=len(x)), X, Y).bound < 0.8
    errors = np.sum((nearest(X) != Y) | (X[:, 5] > 2))
    assert sp.certify_hold_out(lambda x: np.where(x[:, 5] > 2, -1, nearest(x)), X, Y).bound == tail(
        errors, 500
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"delta": 1}, "delta"),
        ({"searched": 0}, "searched"),
        ({"searched": 1.5}, "searched"),
        ({"config": {"delta": 0.01}}, "would ignore the setting 'delta'"),
        ({"config": {"data": {"examples": 100}}}, "would ignore the setting 'data.examples'"),
        ({"config": {"data": {"group": "0"}}, "groups": Y}, "give only one"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        sp.certify_hold_out(nearest, X, Y, **arguments)


def test_copied_rows_are_refused_until_they_are_dropped_or_grouped():
    x, y, groups = np.tile(X, (4, 1)), np.tile(Y, 4), np.tile(np.arange(500), 4)
    with pytest.raises(ValueError, match="repeat another's inputs"):
        sp.certify_hold_out(nearest, x, y)
    dropped = sp.certify_hold_out(nearest, x, y, config={"data": {"repeats": "copies"}})
    assert dropped.bound == tail(ERRORS, 500)
    assert "dropped-copies" in {one.id for one in dropped.premises}
    risk = ERRORS / 500
    chernoff = brentq(lambda p: entropy([risk, 1 - risk], [p, 1 - p]) - math.log(20) / 500, risk, 0.9)
    assert sp.certify_hold_out(nearest, x, y, groups=groups).bound == pytest.approx(chernoff)
    frame, named = pd.DataFrame(x).assign(patient=groups), {"data": {"group": "patient"}}
    assert sp.certify_hold_out(nearest, frame, y, config=named).bound == pytest.approx(chernoff)


def test_every_group_has_the_same_weight():
    wrong = np.flatnonzero(nearest(X) != Y)
    groups = np.where(np.isin(np.arange(500), wrong), np.arange(500), -1)  # the right rows are one group
    certificate = sp.certify_hold_out(nearest, X, Y, groups=groups)
    assert certificate.risk.mean == pytest.approx(ERRORS / (ERRORS + 1))


def test_a_time_series_is_refused():
    walk = X.cumsum(0) - X.mean(0) * np.arange(500)[:, None]
    with pytest.raises(ValueError, match="time series"):
        sp.certify_hold_out(nearest, walk, nearest(walk))


def test_both_bounds_cover_and_their_controls_are_caught():
    findings = run_checks(Plan(repeats=200), ["any_predictor"]).findings["any_predictor"]
    assert [one.verdict for one in findings] == ["holds", "caught"] * 3


def test_resampled_texts_are_refused_unless_their_repeats_are_real():
    numbers = np.random.default_rng(0).integers(50, size=500)
    held_out = (
        lambda texts: [int(text[5:]) % 2 for text in texts],
        [f"text {n}" for n in numbers],
        numbers % 2,
    )
    with pytest.raises(ValueError, match="repeat an earlier one"):
        sp.certify_hold_out(*held_out)
    assert sp.certify_hold_out(*held_out, config={"data": {"repeats": "real"}}).rule.m == 500

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from stable_priors.pipeline.problem import prepare, read_examples
from stable_priors.settings.config import configure

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(200, 5)), RNG.integers(3, size=200)


def content_hash(x, y):
    return read_examples(configure(), x, y).sha256


def with_value(array, at, value):
    changed = np.array(array, dtype=object if value is None else float)
    changed[at] = value
    return changed


def test_features_are_fitted_on_rows_that_the_bound_leaves_out():
    problem = prepare(configure(), X, Y)
    assert problem.sample.size == 180
    assert sorted([*problem.rows, *problem.set_aside]) == list(range(200))
    other = prepare(configure(), with_value(X, problem.rows, 9.0), Y)
    np.testing.assert_equal(other.features.arrays, problem.features.arrays)


def test_the_split_ignores_the_data():
    one, other = prepare(configure(), X, Y), prepare(configure(), -X, np.sort(Y))
    np.testing.assert_array_equal(one.rows, other.rows)


def test_labels_may_be_words():
    words = np.array(["owl", "ant", "bee"], dtype=object)[Y]
    problem = prepare(configure(), X, words)
    assert list(problem.classes[problem.sample.y]) == list(words[problem.rows])


def test_the_hash_follows_values_not_containers():
    assert content_hash(X.tolist(), Y.astype(float)) == content_hash(np.float32(X), np.uint8(Y))
    assert content_hash(pd.DataFrame(X), pd.Series(Y)) == content_hash(jnp.asarray(X), jnp.asarray(Y))
    assert content_hash(X, np.where(Y == 0, -0.0, Y)) == content_hash(X, Y)
    assert content_hash(with_value(X, (3, 1), 0), Y) != content_hash(X, Y) != content_hash(X, Y + 1)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (with_value(X, (4, 2), np.nan), Y, "row 4"),
        (with_value(X, (5, 0), 1e300), Y, "row 5"),
        (X, with_value(Y, 6, np.nan), "row 6"),
        (X, with_value(Y, 7, None), "row 7"),
        (X, with_value(Y, 8, 0.5), "row 8"),
        (X, np.zeros(200), "two classes"),
        (X, Y[:-1], "200 rows"),
        (X[:25], Y[:25], "too few rows"),
        (X[:, 0], Y, "one row of features"),
        (X.astype(str), Y, "real numbers"),
        (X, pd.Series(with_value(Y, 9, None), dtype="string"), "missing label at row 9"),
        (np.ma.masked_greater(X, 2), Y, "masked"),
        (np.broadcast_to(0.0, (10**6, 10**6)), Y, "the limit is"),
    ],
)
def test_bad_arrays_are_refused_by_name(x, y, message):
    with pytest.raises(ValueError, match=message):
        prepare(configure(), x, y)


def test_a_model_too_large_to_hold_is_refused_before_it_is_drawn():
    with pytest.raises(ValueError, match="this model needs about"):
        prepare(configure({"model": {"name": "mlp", "hidden": [10**6, 10**6]}}), X, Y)

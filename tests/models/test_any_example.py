"""Integers, dicts and tuples reach a user's model as they are, through every entry point."""

from collections import UserDict, namedtuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx

import stable_priors as sp
from stable_priors.pipeline.problem import pose, read_examples
from stable_priors.pipeline.user_code import gather
from stable_priors.settings.config import configure

SHORT = {"posterior.steps": 20, "posterior.batch_size": 32, "risk.draws": 2000}
TRAINED = SHORT | {"prior.steps": 100, "prior.learning_rate": 0.03, "prior.optimiser": "adam"}


def sentences(rows=300, seed=0):
    """Up to eight tokens, padded with 0. Each class has five words of its own."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    tokens = rng.integers(1, 6, size=(rows, 8)) + 5 * y[:, None]
    return np.where(np.arange(8) < rng.integers(5, 9, size=(rows, 1)), tokens, 0), y


def encoded(rows=300, seed=0):
    ids, y = sentences(rows, seed)
    return {"input_ids": ids, "attention_mask": ids > 0}, y


def pooled(ids, mask):
    return nn.Dense(2)((jnp.where(mask[..., None], nn.Embed(11, 4)(ids), 0)).mean(-2))


def linen(function):
    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            return function(x)

    return Model()


class Keywords(nn.Module):
    @nn.compact
    def __call__(self, *, input_ids, attention_mask, train=True):
        return nn.Dropout(0.5, deterministic=not train)(pooled(input_ids, attention_mask))


class Named(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Embed(11, 2, rngs=rngs)

    def __call__(self, input_ids, attention_mask=None):
        return (self.embed(input_ids) * attention_mask[..., None]).sum(-2)


class OneKeyword(nn.Module):
    @nn.compact
    def __call__(self, *, tokens):
        return pooled(tokens, tokens > 0)


BAG = linen(lambda ids: pooled(ids, ids > 0))


def posed(model, x, y, settings=None, **parts):
    config, code = gather(configure(None, settings or {}), model, **parts)
    return pose(config, read_examples(config, x, y), code=code)


@pytest.mark.parametrize(
    ("model", "data"),
    [(BAG, sentences), (linen(lambda x: pooled(x["input_ids"], x["attention_mask"])), encoded)],
    ids=["integers", "dict"],
)
def test_tokens_are_certified_stored_and_verified(model, data, tmp_path):
    (x, y), fresh = data(), data(seed=1)
    result = sp.certify(model, x, y, test=fresh, config=configure(None, TRAINED), out=tmp_path)
    error = np.mean(result.predict(fresh[0]) != fresh[1])
    assert result.certificate.grade == "certified"
    assert max(error, result.test_risk) <= result.certificate.bound < 0.3
    loaded = sp.load(tmp_path, model)
    np.testing.assert_array_equal(loaded.predict(fresh[0], seed=3), result.predict(fresh[0], seed=3))
    assert sp.verify(tmp_path, x, y, model=model).status == 0
    for other in (fresh[0], {"words": y}):
        assert not sp.verify(tmp_path, other, y, model=model).findings[-1].stands
    with pytest.raises(ValueError, match=r"cannot hold 0\.5"):
        result.predict(jax.tree.map(lambda leaf: np.full(leaf.shape, 0.5), x))


def test_each_kind_of_prior_takes_a_grouped_dict():
    x, y = encoded(240)
    seen = []

    def fit(x, y, key):
        seen.append(x)
        return Keywords().init(key, **x, train=False)

    priors = ["proved", "measured", "shards", "fold-mixture", "compression", sp.Split(fit)]
    settings = SHORT | {"prior.steps": 2, "prior.learning_rate": 0.5, "neighbours.count": 4}
    settings |= {"compression.steps": 40}
    table = sp.compare(
        Keywords(), x, y, priors=priors, groups=np.arange(240) // 2, config=configure(None, settings)
    )
    assert table.grade.tolist() == ["certified", "estimate", *["certified"] * 5]
    assert table.m.tolist() == [120] * 5 + [60] * 2
    assert {key: leaf.dtype for key, leaf in seen[0].items()} == {
        "input_ids": "int32",
        "attention_mask": bool,
    }


def test_the_search_climbs_only_the_reals():
    ids, y = sentences(60)
    x = {"ids": ids, "more": (np.random.default_rng(0).normal(size=(60, 2)),)}
    model = linen(lambda x: pooled(x["ids"], x["ids"] > 0) + nn.Dense(2)(x["more"][0]))
    pool = jax.tree.map(lambda leaf: leaf[:5], (x, y))
    found = sp.measure_stability(model, x, y, steps=2, neighbours=4, pool=pool).neighbours.x
    assert found["ids"].dtype == np.int32
    assert all((ids == row).all(1).any() for row in found["ids"])
    assert not np.isclose(x["more"][0], found["more"][0][-1]).all(1).any()
    with pytest.raises(ValueError, match="whole numbers"):
        sp.measure_stability(BAG, ids, y, domain=(0, 10))


def test_every_way_of_passing_the_arrays_gives_the_same_outputs():
    class Pair(nn.Module):
        @nn.compact
        def __call__(self, ids, mask):
            return pooled(ids, mask)

    x, y = encoded(20)
    ids, mask = x["input_ids"], x["attention_mask"]
    ways = [
        (BAG, ids.tolist()),
        (BAG, tuple(ids)),
        (OneKeyword(), ids),
        (Keywords(), UserDict({key: leaf.tolist() for key, leaf in x.items()})),
        (Pair(), (ids, mask)),
        (linen(lambda x: pooled(x.ids, x.mask)), namedtuple("Batch", "mask ids")(mask, ids)),
        (linen(lambda x: pooled(x[0]["ids"], x[1])), ({"ids": ids}, mask)),
    ]
    outputs = []
    for model, inputs in ways:
        problem = posed(model, inputs, y)
        outputs.append(problem.task.apply(problem.task.initial, problem.sample.take(3).x))
    np.testing.assert_allclose(outputs, [outputs[0]] * len(ways), rtol=1e-5)


def test_nnx_modules_and_functions_take_keywords():
    def apply(table, *, input_ids, attention_mask):
        return (jnp.where(attention_mask[..., None], table[input_ids], 0)).sum(-2)

    problem = posed(Named, *encoded(20))
    (table,), row = problem.task.initial.values(), problem.sample.take(0).x
    other = posed(apply, *encoded(20), params=table, weights="independent").task
    np.testing.assert_allclose(other.apply(other.initial, row), apply(table, **row), rtol=1e-5)
    np.testing.assert_allclose(problem.task.apply(problem.task.initial, row), apply(table, **row), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "dtype", "taken"),
    [
        (lambda x: x / 255, np.uint8, np.float32),
        (lambda x: x - 128, np.uint8, np.float32),
        (lambda x: x * x * x, np.int64, np.float32),
        (lambda x: (x // 2) ** 3, np.int64, np.float32),
        (lambda x: x // 2 % 2, np.int64, np.int32),
        (lambda x: x + x, bool, np.float32),
        (lambda x: jnp.where(x > 0, x, 0), np.int64, np.float32),
        (lambda x: jax.nn.one_hot(x % 2, 2).sum(-2), np.int64, np.int32),
        (lambda x: nn.Embed(2, 2)(x.astype(int) % 2).sum(-2), np.int64, np.int32),
        (lambda x: nn.Embed(11, 2)(x).sum(-2), np.uint8, np.uint8),
        (lambda x: ~x, bool, bool),
    ],
)
def test_only_a_model_that_needs_whole_numbers_gets_them(function, dtype, taken):
    ids, y = sentences(20)
    assert posed(linen(lambda x: nn.Dense(2)(function(x))), ids.astype(dtype), y).sample.x.dtype == taken


def test_the_setting_overrides_what_the_code_suggests():
    model = linen(lambda x: nn.Dense(2)(x * 3 % 7))
    assert posed(model, *sentences(20)).sample.x.dtype == np.float32
    assert posed(model, *sentences(20), {"features.integers": True}).sample.x.dtype == np.int32
    with pytest.raises(ValueError, match="integer"):
        posed(BAG, *sentences(20), {"features.integers": False})
    with pytest.raises(ValueError, match="no feature map"):
        posed(BAG, *sentences(60), {"features.integers": True, "features.kind": "scale"})


def test_large_ids_arrive_exactly_or_are_refused():
    ids, y = sentences(20)
    model = linen(lambda x: pooled(x % 11, x > 0))
    np.testing.assert_array_equal(posed(model, ids + 2**30, y).sample.x, ids + 2**30)
    with pytest.raises(ValueError, match="int32, which cannot hold"):
        posed(model, ids + 2**31, y)


def test_counts_get_the_certificate_of_their_floats():
    (ids, y), model = sentences(), linen(lambda x: nn.Dense(2)(x - 5))
    settings = SHORT | {"prior.steps": 2, "prior.learning_rate": 0.01, "neighbours.count": 4}
    whole, real = (
        sp.certify(model, ids.astype(dtype), y, prior="measured", config=configure(None, settings))
        for dtype in (np.uint8, np.float32)
    )
    assert (whole.certificate, whole.data) == (real.certificate, real.data)


def test_a_frozen_front_encodes_a_dict_once():
    problem = posed(Keywords(), *encoded(20), trainable="Dense_0")
    whole = sp.models.task(Keywords(), sample := sp.data.Sample(*encoded(20)), trainable="Dense_0")
    assert problem.sample.x.shape == (20, 4)
    np.testing.assert_allclose(
        problem.task.apply(whole.initial, problem.sample.x[2]),
        whole.apply(whole.initial, sample.take(2).x),
        rtol=1e-5,
    )


def test_what_cannot_take_a_dict_says_so():
    x, y = encoded(60)
    with pytest.raises(ValueError, match="needs a model of your own"):
        posed("mlp", x, y)
    with pytest.raises(ValueError, match="token_type_ids"):
        posed(Keywords(), x | {"token_type_ids": y}, y)


@pytest.mark.parametrize(("module", "name"), [("torch.nn", "PyTorch"), ("sklearn.base", "scikit-learn")])
def test_another_library_s_model_is_told_how_to_go_on(module, name):
    base = type("Base", (), {"__module__": module, "__call__": lambda self, x: x})
    own = type("Own", (base,), {})
    for model in (own(), own, own().__call__, lambda rngs: own()):
        with pytest.raises(ValueError, match=rf"{name} model.*Flax.*features.*sp\.certify_hold_out"):
            sp.certify(model, *sentences(60))

"""The user's own call on `result.params` gives the certified labels."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from stable_priors.distributions.point import Point
from tests.exports.fixed import NEW, Dropped, Normed, X, fixed, pretrained
from tests.small import certify


@pytest.fixture(autouse=True)
def usual_promotion():
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def assert_certified(result, logits):
    labels = result.predict(NEW)
    assert len(set(labels)) > 1
    np.testing.assert_array_equal(np.argmax(logits, -1), labels)


def test_linen_takes_the_statistics_too_and_never_a_negative_variance():
    variables = Normed().init(jax.random.key(0), X[:1], train=False)
    result = fixed(Normed(), params=variables, weights="trained-on-sample", features="scale")
    mean = result.posterior.mean
    result = replace(result, posterior=Point(mean | {"batch_stats/norm/var": np.float32([-3, -2, 0, 1, -9])}))
    np.testing.assert_array_equal(result.params["batch_stats"]["norm"]["var"], [2, 1, 1, 2, 8])
    assert_certified(result, Normed().apply(result.params, result.transform(NEW), train=False))
    with pytest.raises(ValueError, match="not an NNX module"):
        _ = result.module


def test_nnx_takes_the_frozen_arrays_too_and_trained_ones_stay_float32():
    result, other = pretrained(), Dropped(nnx.Rngs(1))
    nnx.update(other, result.params)
    other.eval()
    assert (other.body.kernel.dtype, other.head.kernel.dtype) == (jnp.bfloat16, jnp.float32)
    assert_certified(result, other(NEW))
    assert_certified(result, result.module(NEW))


def test_a_function_that_only_runs_on_bfloat16_gets_the_rounded_weights():
    def apply(params, x):
        (kernel,) = params["layers"]
        if kernel.dtype != jnp.bfloat16:
            raise TypeError("bfloat16 only")
        return x @ kernel.astype(jnp.float32)

    result = fixed(apply, params={"layers": [jnp.zeros((6, 3), jnp.bfloat16)]}, weights="independent")
    assert_certified(result, apply(result.params, NEW))


def test_a_built_in_is_an_nnx_module_even_when_its_weights_are_decoded():
    result = certify(prior="compression", settings={"compression.steps": 50})
    assert_certified(result, jax.vmap(result.module)(result.transform(NEW)))
    joined = np.column_stack([NEW, np.full(len(NEW), result.config.model.bias)])
    assert_certified(result, joined @ np.asarray(result.params["head"]["kernel"][...]))

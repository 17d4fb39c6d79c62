import jax
import numpy as np
import pytest

from stable_priors._runtime.normals import normal


@pytest.mark.parametrize("shape", [(3,), (7, 30), (41, 100)])
def test_the_normals_are_those_of_jax(shape):
    keys = jax.random.split(jax.random.key(7), (2, 5))
    ours, theirs = (
        jax.jit(jax.vmap(jax.vmap(lambda key, draw=draw: draw(key, shape))))(keys)
        for draw in (normal, jax.random.normal)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)

"""A trajectory's arithmetic against plain loops, and its defaults on awkward problems."""

from dataclasses import replace
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stable_priors as sp
from stable_priors._runtime.weights import add, flatten
from stable_priors.trajectory.outputs import Logits
from stable_priors.trajectory.shaping import axes_of, grams_of, shaping_of
from tests.models.test_token_labels import Tagger, tagged
from tests.small import blobs
from tests.trajectory.walks import PARTS, SAMPLE, network, rewritten, small_walk, watched


def test_one_release_after_many_plain_steps_is_the_papers_recipe():
    task, rate = network(), 0.3
    plain = {"is_shaped": False, "output_clip": 2.0, "reach": 1e6}
    walk = small_walk(steps=1, local_steps=5, learning_rate=rate, noise=1e-2, **plain)
    made, _, _ = watched(walk.take)

    @jax.jit
    def gradient(weights, shares):
        losses = jax.vmap(task.training_loss, (None, 0, 0))
        return jax.grad(lambda weights: shares @ losses(weights, *SAMPLE))(weights)

    ends = []
    for fold in range(3):
        shares, weights = np.zeros(100, np.float32), task.initial
        for part in PARTS[:fold] + PARTS[fold + 1 :]:
            shares[part] = 1 / (2 * len(part))
        for _ in range(5):
            weights = add(weights, jax.tree.map(lambda leaf: -rate * leaf, gradient(weights, shares)))
        ends.append(flatten(weights) - flatten(task.initial))
    mean = np.mean(ends, 0)
    noise = np.std(flatten(made.displacement) - mean)
    assert noise < 0.05 * np.std(mean)
    assert made.leak == pytest.approx(np.sum((ends - mean) ** 2) / (2 * noise**2), rel=0.5)


def test_a_clipped_steps_sensitivity_holds_and_gives_the_papers_epsilon():
    walk = small_walk(clip=0.1)
    made, means, _ = watched(walk.take)
    moved = []
    for row, x in [(1, None), (2, None), (5, 1e3), (7, np.inf)]:
        other = replace(walk, sample=rewritten(row, x))
        _, replayed, _ = watched(lambda other=other: other.retrace(made.releases))
        moved.append(np.linalg.norm((replayed - means).mean(1), axis=1) / made.table.sensitivity)
    assert 0.5 < np.max(moved) <= 1
    for step, row in enumerate(made.table.itertuples(), 1):
        assert row.epsilon >= sp.bounds.gaussian_epsilon(row.sensitivity * step**0.5, row.sigma, -16 * 100)
    assert made.table.epsilon.is_monotonic_increasing
    assert small_walk().take().table.epsilon.isna().all()


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((), (1,)), ((7,), (7,)), ((3, 3, 2, 4), (18, 4)), ((9216, 5), (9, 1024, 5)), ((2062, 1), (1031, 2))],
)
def test_any_array_has_axes_that_can_be_decomposed_or_are_prime(shape, axes):
    assert axes_of(shape) == axes


@pytest.mark.parametrize("shape", [(4, 3), (2, 2, 3), (5,), (1031, 2)])
def test_the_shaping_is_a_function_of_the_kronecker_product(shape):
    rng, directions = np.random.default_rng(0), 2.0
    gradients = rng.normal(size=(40, *shape)).cumsum(1).astype(np.float32)
    shaping, vector = shaping_of(grams_of([gradients]), 3000, directions, True), rng.normal(size=shape)
    matrices = gradients.reshape(40, -1, shape[-1]).astype(float)
    left, right = np.einsum("nij,nkj->ik", matrices, matrices), np.einsum("nij,nik->jk", matrices, matrices)
    left = left if len(left) < 1024 else np.diag(np.diag(left))
    (a, u), (b, v) = np.linalg.eigh(left), np.linalg.eigh(right / np.trace(right))
    values, basis = np.kron(a, b), reduce(np.kron, (u, v))
    dampings = np.geomspace(1e-4, 1, 4000)[:, None] * np.linalg.norm(values) * 1.0001
    squares = (values + 0.01 * dampings) / (values + dampings) ** 2
    squares = squares[np.abs(squares @ values - directions).argmin()]
    expected = basis @ (np.sqrt(squares / (squares @ values)) * (basis.T @ vector.ravel()))
    (found,) = shaping([vector.astype(np.float32)])
    np.testing.assert_allclose(np.ravel(found), expected, atol=0.01 * np.abs(expected).max())
    np.testing.assert_allclose(shaping([found], -1)[0], vector, atol=1e-3)


def test_a_probe_has_the_second_moment_of_a_residual_with_the_models_own_label():
    logits, outputs = jnp.array([2.0, 0.5, -1.0]), Logits(*jnp.array([0.5, 0, 1, 1]))
    residuals = np.array([outputs.residual(network(), logits, jnp.int32(label)) for label in range(3)])
    keys = jax.random.split(jax.random.key(0), 20_000)
    probes = np.asarray(jax.vmap(lambda key: outputs.probe(logits, jnp.int32(0), key))(keys))
    expected = residuals.T @ (np.asarray(jax.nn.softmax(logits))[:, None] * residuals)
    np.testing.assert_allclose(probes.T @ probes / len(probes), expected, atol=2e-3)
    assert np.linalg.norm(residuals, axis=1).max() == pytest.approx(0.5)


def fixed(model, x, y, config=None, **arguments):
    config = {"features": {"kind": "none"}, "model": {"hidden": [8]} if model == "mlp" else {}} | (
        config or {}
    )
    return sp.certify(model, x, y, predictor="fixed", config=config, **arguments)


@pytest.mark.parametrize("change", ["none", "tiny", "huge", "wild rows"])
def test_the_defaults_learn_whatever_the_scale(change):
    x, y = blobs()
    x = x * {"tiny": 0.03, "huge": 100}.get(change, 1)
    x[::200] *= 1e6 if change == "wild rows" else 1
    result = fixed("mlp", x, y)
    assert np.mean(result.predict(x) != y) < result.certificate.bound
    assert result.certificate.bound < 0.2
    np.testing.assert_array_equal(result.predict(x), result.predict_mean(x))


def test_a_step_that_is_far_too_long_is_shortened():
    result = fixed("mlp", *blobs(), {"prior": {"learning_rate": 1e4}})
    assert (result.trajectory.shortened < 1e-3).all()
    assert np.abs(flatten(result.prior.centres)).max() < 10 and result.certificate.bound < 1


@pytest.mark.parametrize("unit", [1.0, 100.0])
def test_a_regression_learns_in_any_unit(unit):
    x, _ = blobs()
    y = unit * (x[:, 0] - x[:, 1] + 0.3 * np.random.default_rng(1).normal(size=len(x))).astype(np.float32)
    result = fixed("mlp", x, y, loss=lambda outputs, y: jnp.minimum(jnp.abs(outputs[0] - y) / (3 * unit), 1))
    assert result.certificate.bound < 0.4  # the median's own loss is above 0.6


def test_a_linear_regression_converges():
    x = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32)
    result = fixed(
        "linear", x, 2 * x[:, 0] + 1, loss=lambda outputs, y: jnp.minimum(jnp.abs(outputs[0] - y) / 2, 1)
    )
    assert result.certificate.risk.mean < 0.3


def test_a_small_slice_keeps_the_leak_near_its_plan():
    x = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    for steps in (3, 64):
        result = fixed("mlp", x, x[:, 0] > 0, {"prior": {"steps": steps}})
        assert result.certificate.rule.leak < 2.5 * result.config.trajectory.leak[0]


def test_a_trained_network_is_not_swapped_for_another_in_silence():
    trained = {"params": {"w": np.ones((6, 3), np.float32)}, "weights": "trained-on-sample"}
    with pytest.raises(ValueError, match="owes nothing to the one that you trained"):
        fixed(lambda params, x: x @ params["w"], *blobs(), prior="trajectory", **trained)


def test_a_tagger_learns():
    result = fixed(Tagger(), *tagged(1500))
    assert result.certificate.bound < 0.5 * result.certificate.baseline


def test_consistency_needs_images_and_changes_the_steps():
    with pytest.raises(ValueError, match="consistency needs grey images"):
        fixed("mlp", *blobs(), {"trajectory": {"consistency": 1}})
    x, y = blobs(400)
    images, short = np.repeat(x[:, None], 6, 1), {"prior": {"steps": 4}, "features": {"kind": "pca"}}
    plain, pulled = (fixed("mlp", images, y, short | {"trajectory": {"consistency": c}}) for c in (0, 1))
    assert not np.allclose(plain.releases, pulled.releases)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": {"trajectory": {"leak": 10, "noise": 1}}}, "give only one"),
        ({"config": {"trajectory": {"set_aside": 1999}}}, "leaves too few"),
        ({"config": {"posterior": {"steps": 5}}, "prior": "trajectory"}, "a fixed predictor has no width"),
        ({"config": {"trajectory": {"leak": 10}}, "prior": "hold-out"}, "trajectory.leak would be ignored"),
        ({"prior": "fold-mixture"}, "certifies no fixed or mean predictor"),
    ],
)
def test_settings_that_clash_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fixed("mlp", *blobs(), **arguments)


def test_the_constructor_takes_one_setting_and_no_jit():
    with pytest.raises(ValueError, match="one value of each setting"):
        sp.priors.trajectory(network(), SAMPLE, steps=[1, 2])
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda sample: sp.priors.trajectory(network(), sample))(SAMPLE)

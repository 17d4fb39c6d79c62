import jax
import jax.numpy as jnp
import numpy as np
import pytest

from stable_priors.distributions.gaussian import Gaussian, Sampler
from stable_priors.models.convolutions import for_drawn_weights, with_matrix_convolutions
from stable_priors.models.tamed import clipped
from stable_priors.models.tasks import Task, build_task
from stable_priors.settings.tables import ModelSettings

IMAGE, KERNEL = (1, 16, 13, 14), (17, 16, 3, 3)  # neither side is a whole number of tiles


def normals(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def convolve(kernel, image):
    return jax.lax.conv_general_dilated(image, kernel, (1, 1), "SAME")


def drawn(model):
    return for_drawn_weights(with_matrix_convolutions(model))


def is_tiled(function, *arguments):
    return "winograd" in str(jax.make_jaxpr(function)(*arguments))


def assert_as_in_float64(work, model, *arguments):
    ours = jax.jit(work(drawn(model)))(*arguments)
    with jax.enable_x64():
        exact = jax.device_get(jax.jit(work(model))(*map(np.float64, arguments)))
    for found, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(exact), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=5e-6 * np.abs(expected).max())


def test_values_and_two_derivatives_are_xlas():
    def work(model):
        def loss(kernel, images):
            return (jax.vmap(model, (None, 0))(kernel, images) ** 2).sum()

        def derivatives(*arrays):
            return jax.jvp(jax.value_and_grad(loss, (0, 1)), arrays[:2], arrays[2:])

        return derivatives

    arrays = normals(*[KERNEL, (2, *IMAGE)] * 2)
    assert is_tiled(work(drawn(convolve)), *arrays)
    assert_as_in_float64(work, convolve, *arrays)


def test_each_kernel_has_its_own_gradient_on_each_image():
    def work(model):
        gradient = jax.grad(lambda kernel, image: (model(kernel, image) ** 2).sum())
        return jax.vmap(jax.vmap(gradient, (None, 0)), (0, None))

    assert_as_in_float64(work, convolve, *normals((2, *KERNEL), (3, *IMAGE)))


def test_a_nan_stays_in_its_own_example():
    kernel, images = normals(KERNEL, (3, *IMAGE))
    images[1, 0, 0, 0, 0] = np.nan
    results = jax.jit(jax.vmap(drawn(convolve), (None, 0)))(kernel, images)
    assert np.isnan(results).any((1, 2, 3, 4)).tolist() == [False, True, False]


@jax.default_matmul_precision("highest")
def test_a_jump_and_a_derivative_at_full_precision_keep_the_plain_sums():
    kernels, images = normals((2, *KERNEL), (2, *IMAGE))

    def smooth(kernel, image):
        return jax.nn.relu(convolve(kernel, image)).mean((2, 3))

    draws = jax.vmap(drawn(smooth))
    assert is_tiled(draws, kernels, images)
    assert_as_in_float64(jax.vmap, smooth, kernels, images)
    assert not is_tiled(jax.grad(lambda kernels: draws(kernels, images).sum()), kernels)
    assert not is_tiled(drawn(lambda *arrays: jax.jit(jnp.sign)(convolve(*arrays))), kernels[0], images[0])


def cnn(channels):
    return build_task(ModelSettings(name="cnn", channels=channels, dense=0), (16, 16), 2, 0)


def draws_are_tiled(task):
    sampler = Sampler(task.initial, task.initial)
    return is_tiled(lambda x: sampler.draw_logits(task, jax.random.key(0), x), task.example)


def test_only_drawn_weights_are_tiled():
    task = cnn((16, 16))
    assert draws_are_tiled(task)
    assert not is_tiled(task.apply, task.initial, task.example)


def test_a_model_that_is_scored_in_blocks_predicts_with_the_same_plain_sums():
    task = cnn((176, 176))
    assert Gaussian(task.initial, task.initial).draws_in_blocks(task, 1)
    assert not draws_are_tiled(task)


def test_a_users_model_keeps_the_plain_sums_in_its_draws_and_its_clipped_gradients():
    kernel, image = normals(KERNEL, IMAGE)
    apply = with_matrix_convolutions(lambda head, x: convolve(kernel, x).sum((0, 2, 3)) @ head)
    task = Task(np.zeros((KERNEL[0], 2), np.float32), apply, IMAGE, 2)
    assert not draws_are_tiled(task)
    with jax.default_matmul_precision("highest"):
        assert not is_tiled(clipped(task, 1.0).training_loss, task.initial, image, np.int32(0))


def test_a_pool_shares_its_gradient_among_ties():
    pool = drawn(lambda blocks, _: blocks.max((1, 2)))
    blocks = np.float32([[[1, 1], [0, 1]], [[0, 2], [1, 1]]])
    gradient = jax.jit(jax.grad(lambda blocks: pool(blocks, ()).sum()))(blocks)
    assert gradient.ravel().tolist() == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3, 0, 1, 0, 0])

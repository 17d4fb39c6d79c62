"""What the package does when told that its device is an accelerator. The arithmetic is still a CPU's."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stable_priors as sp
from stable_priors._runtime.devices import spread, widening
from stable_priors._util.room import LIMIT_VARIABLE
from stable_priors.data.features import fit_features
from stable_priors.data.sample import Sample
from stable_priors.descent.chunks import chunk_on_cpu, chunk_size, numbers_held, numbers_per_example
from stable_priors.descent.plain import trajectory
from stable_priors.models.convolutions import with_suited_convolutions
from stable_priors.models.tasks import Task
from stable_priors.pipeline.footprint import require_room
from stable_priors.settings.config import configure
from stable_priors.settings.tables import FeatureSettings
from tests.accelerators import accelerator, host_syncs
from tests.small import blobs
from tests.stability.cases import plan


def resnet(side, widths, classes=3):
    """A residual network's convolutions. ResNet-18 has the widths 64, 64, 128, 128, 256, 256, 512 and 512."""

    def convolve(x, kernel, stride=1):
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def apply(weights, x):
        x = jax.nn.relu(convolve(x[None], weights[0], 2))[:, ::2, ::2]
        for first, second in zip(weights[1:-1:2], weights[2:-1:2], strict=True):
            stride = first.shape[3] // first.shape[2]
            skipped = jnp.tile(x[:, ::stride, ::stride], stride)
            x = jax.nn.relu(skipped + convolve(jax.nn.relu(convolve(x, first, stride)), second))
        return x.mean((0, 1, 2)) @ weights[-1]

    shapes = [(7, 7, 3, widths[0])]
    for before, width in zip(widths[:1] + widths, widths, strict=False):
        shapes += [(3, 3, before, width), (3, 3, width, width)]
    initial = [np.broadcast_to(np.float32(0), shape) for shape in (*shapes, (widths[-1], classes))]
    return Task(initial, with_suited_convolutions(apply), (side, side, 3), classes)


def run_of(task, m=1000, batch_size=64):
    sample = Sample(np.broadcast_to(np.float32(0), (m, *task.shape)), np.zeros(m, np.int32))
    config = configure(None, {"posterior.batch_size": batch_size})
    problem = SimpleNamespace(task=task, sample=sample, config=config)
    return SimpleNamespace(problem=problem, recipe=SimpleNamespace(copies=lambda: (12, 0)))


def test_a_card_of_any_size_takes_a_resnet_in_chunks_that_it_can_hold():
    task = resnet(224, (64, 64, 128, 128, 256, 256, 512, 512))
    for gib, chunk in ((60, range(16, 64)), (12, range(8, 16))):
        with accelerator(gib):
            require_room(run_of(task))
            assert chunk_size(task) in chunk


def test_a_sample_need_not_fit_on_one_of_several_cards(monkeypatch):
    run = run_of(resnet(32, (4,)), m=2_000_000)  # 23 GiB
    with accelerator(16):
        with pytest.raises(ValueError, match=r"data\.examples"):
            require_room(run)
        monkeypatch.setattr(jax, "device_count", lambda: 8)
        require_room(run)


@pytest.mark.parametrize(
    ("gib", "cap", "wider"), [(0.5, "", 1), (6, "", 4), (60, "", 32), (140, "", 32), (60, "2.5", 2)]
)
def test_work_is_widened_by_the_memory_that_a_device_has(monkeypatch, gib, cap, wider):
    monkeypatch.setenv(LIMIT_VARIABLE, cap)
    assert widening() == 1
    with accelerator(gib):
        assert widening() == wider


def test_an_accelerator_keeps_its_convolutions_and_the_defaults_of_a_cpu():
    on_cpu, task = resnet(64, (4,)), resnet(64, (4,))
    expected = numbers_per_example(on_cpu), chunk_size(on_cpu)
    with accelerator(60):
        assert (numbers_per_example(task), chunk_on_cpu(task)) == expected
        assert numbers_held(task) < expected[0]
        arguments = np.arange(9), task, run_of(task, 9).problem.sample, plan(1, 0.1, 9), np.array([1])
        program = jax.export.export(trajectory, platforms=("cuda",))(*arguments).mlir_module()
    convolutions = [line for line in program.splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) >= 8  # three forwards, three for the kernels and two for the images
    assert all(line.count("HIGHEST") == 2 for line in convolutions)  # or XLA lets cuDNN use TF32


@pytest.mark.parametrize(
    "read",
    [
        np.asarray,
        np.isfinite,
        float,
        bool,
        lambda a: a.item(),
        lambda a: np.stack([a, a]),
        lambda a: np.float64(1) * np.array(a),
        jax.block_until_ready,
        lambda a: jax.device_get([a, -a]),
    ],
)
def test_the_counter_sees_each_way_of_waiting(read):
    with host_syncs() as waits:
        arrays = [-jnp.float32(number) for number in range(3)]
        assert not waits
        for array in arrays:
            read(array)
    assert len(waits) == 3


def test_queued_rounds_keep_their_order_and_are_read_together():
    with accelerator(60), host_syncs() as waits:
        assert spread(jnp.negative, np.arange(1001), width=2).tolist() == list(range(0, -1001, -1))
    assert len(waits) <= 33


def test_wider_chunks_give_the_same_features():
    x = np.random.default_rng(0).normal(size=(700, 5)).astype(np.float32)
    features = fit_features(FeatureSettings(kind="standardise"), x[:50])
    with accelerator(2):
        wide = features(x)
    np.testing.assert_allclose(wide, features(x), atol=1e-6)


def test_a_run_of_mnists_size_seldom_waits_for_an_accelerator():
    """The rows, their chunks, the prior's grid and the logs are MNIST's. Only the arithmetic is cut."""
    rng = np.random.default_rng(0)
    x, y = rng.random((60_000, 28, 28), np.float32), rng.integers(2, size=60_000)
    quick = {"features": {"kind": "pca", "components": 2, "set_aside": 50}, "data": {"independent": True}}
    quick |= {"posterior": {"steps": 200, "batch_size": 8}, "risk": {"draws": 60_000}}
    quick |= {"neighbours": {"count": 1, "strategies": "fresh"}}
    with accelerator(60), host_syncs() as waits:
        sp.certify("linear", x, y, config=quick)
    assert 20 < len(waits) < 200


def test_a_default_trajectory_seldom_waits_for_an_accelerator():
    x, y = blobs(300)
    with accelerator(60), host_syncs() as waits:
        result = sp.certify("mlp", x, y, config={"model": {"hidden": [7]}, "posterior": {"steps": 200}})
    assert len(result.trajectory) == 64 < len(waits) < 200

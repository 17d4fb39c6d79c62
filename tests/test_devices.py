import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from stable_priors import hosts
from stable_priors._runtime.devices import spread
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import trajectory
from stable_priors.models.tamed import clipped, linearised
from stable_priors.models.tasks import build_task
from stable_priors.settings.tables import ModelSettings
from tests.stability.cases import blobs, plan

CPU = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "JAX_ENABLE_COMPILATION_CACHE": "0"}
FULL_PRECISION = ("trajectory", "_advance", "_score_example", "_score_block", "_predict", "_normalise")
FULL_PRECISION += ("survey", "_mean_gradients", "_shaped", "_in_weights", "advance")


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Run devices_job.py on one device, on eight, and as two processes over loopback."""
    root, (x, y) = tmp_path_factory.mktemp("devices"), blobs(60, 64)
    np.savez(root / "data.npz", x=x.reshape(-1, 8, 8), y=y)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        cluster = {hosts.COORDINATOR: f"127.0.0.1:{free.getsockname()[1]}", hosts.PROCESSES: "2"}
    launches = {
        "one": ("export", {}),
        "eight": ("plain", {"JAX_NUM_CPU_DEVICES": "8"}),
        "first": ("distributed", cluster | {hosts.PROCESS: "0"}),
        "second": ("distributed", cluster | {hosts.PROCESS: "1"}),
    }
    script, running = Path(__file__).with_name("devices_job.py"), {}
    try:
        for name, (mode, variables) in launches.items():
            (root / name).mkdir()
            with (root / f"{name}.out").open("w") as out, (root / f"{name}.err").open("w") as err:
                running[name] = subprocess.Popen(
                    [sys.executable, script, root / "data.npz", root / name, mode],
                    env=os.environ | CPU | variables,
                    stdout=out,
                    stderr=err,
                )
        for name, process in running.items():
            assert process.wait(timeout=900) == 0, (root / f"{name}.err").read_text()
    finally:
        for process in running.values():
            process.kill()

    def read(name):
        summary = json.loads((root / f"{name}.json").read_text())
        return SimpleNamespace(folder=root / name, printed=(root / f"{name}.out").read_text(), **summary)

    return {name: read(name) for name in launches}


@pytest.mark.parametrize(("name", "devices"), [("eight", 8), ("first", 2)])
def test_many_devices_give_the_results_of_one(jobs, name, devices):
    one, many = jobs["one"], jobs[name]
    assert (one.devices, many.devices) == (1, devices)
    assert many.check == one.check

    expected, found = (json.loads((job.folder / "stability.json").read_text()) for job in (one, many))
    assert found["rows"] == expected["rows"]
    np.testing.assert_allclose(found["distances"], expected["distances"], rtol=1e-3)

    expected, found = (json.loads((job.folder / "run/certificate.json").read_text()) for job in (one, many))
    assert (found["empirical_risk"], found["draws"]) == (expected["empirical_risk"], expected["draws"])
    assert (found["kl"], found["bound"]) == pytest.approx((expected["kl"], expected["bound"]), rel=1e-4)

    expected, found = (
        json.loads((job.folder / "trajectory/certificate.json").read_text()) for job in (one, many)
    )
    assert (found["leak"], found["bound"]) == pytest.approx((expected["leak"], expected["bound"]), rel=1e-3)


def test_shards_give_the_first_hosts_rows_bit_for_bit(jobs):
    assert [job.bits for job in jobs.values()] == [[True, True]] * 4


def test_a_trajectory_on_shards_keeps_each_fold_from_its_neighbour(jobs):
    one, eight = jobs["one"].walk, jobs["eight"].walk
    assert one["unchanged"] == eight["unchanged"] == np.eye(3, dtype=bool).tolist()
    np.testing.assert_allclose(eight["means"], one["means"], atol=1e-5)


def test_each_of_eight_devices_has_a_part_of_the_work_and_of_the_sample(jobs):
    one, eight = jobs["one"].work, jobs["eight"].work
    assert eight["rows"][0] < one["rows"][0] / 6 and eight["kernels"][0] < one["kernels"][0] / 6
    assert eight["chunks"][0] < 1.5 * one["chunks"][0]  # one chunk each, where a lone device loops over eight
    assert eight["rows"][1] < one["rows"][1] / 6


def test_only_the_first_host_writes_and_prints(jobs):
    assert not any(jobs["second"].folder.iterdir())
    for words in ("Worst pair", "Run folder"):
        assert words in jobs["first"].printed and words not in jobs["second"].printed
    assert jobs["second"].check == jobs["one"].check


def test_every_device_works_on_the_first_hosts_values(jobs):
    assert jobs["first"].hosts_seen == jobs["second"].hosts_seen == [0] * 8


def test_the_first_host_makes_every_choice(jobs):
    first, second = jobs["first"], jobs["second"]
    assert first.sent == second.sent == repr([1 + 2**-52, np.arange(3), np.zeros(0), True])
    assert first.chosen == second.chosen
    assert first.chosen["choice"]["index"] == 1  # the descent, which the second host has at 0


def test_a_sharded_array_is_gathered_from_every_device_and_host(jobs):
    assert [job.gathered for job in jobs.values()] == [list(range(8))] * 4


def test_a_host_gets_no_certificate_for_weights_that_were_not_scored(jobs):
    assert (jobs["first"].grade, jobs["second"].grade) == ("certified", "estimate")


def test_every_stage_lowers_for_tpu_and_cuda_at_the_precision_asked_for(jobs):
    stages = jobs["one"].stages
    assert {"probe", "ascend", "_root_scattering", "_count_errors", *FULL_PRECISION} <= set(stages)
    for name in FULL_PRECISION:
        assert stages[name]["full precision"] == stages[name]["products"] > 0, name


@pytest.mark.parametrize("tame", [clipped, linearised])
def test_a_convolutional_networks_descent_lowers_at_full_precision(tame):
    task = tame(build_task(ModelSettings("cnn", channels=(2,), dense=2), (4, 4), 3, 0), 1.0)
    x, y = blobs(50, 16)
    arguments = (np.arange(50), task, Sample(x.reshape(-1, 4, 4), y), plan(1, 0.1), np.array([1]))
    program = jax.export.export(trajectory, platforms=("tpu", "cuda"))(*arguments).mlir_module()
    assert program.count("stablehlo.dot_general") == program.count("[HIGHEST, HIGHEST]") > 0


def test_spread_keeps_order_and_drops_its_padding():
    assert spread(jax.numpy.multiply, np.arange(7), 3, width=3).tolist() == list(range(0, 21, 3))


@pytest.mark.parametrize(
    "variables", [{}, {hosts.PROCESSES: "2"}, {hosts.PROCESSES: "two", hosts.COORDINATOR: "127.0.0.1:1"}]
)
def test_a_launch_that_names_no_other_hosts_is_refused(monkeypatch, variables):
    def no_cluster(*_, **__):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", no_cluster)
    monkeypatch.setattr(os, "environ", variables)
    with pytest.raises(ValueError, match=hosts.COORDINATOR):
        hosts.join_hosts()

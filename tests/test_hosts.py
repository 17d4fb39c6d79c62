"""Hosts whose models or data differ. The exchange is mocked here; test_devices.py starts real processes."""

import jax
import numpy as np
import pytest
from flax import nnx

import stable_priors as sp
from stable_priors import hosts
from tests.small import blobs

X, Y = blobs(100)


class Stop(Exception):
    pass


def model(parameters, x):
    return nnx.relu(x @ parameters["front"]) @ parameters["head"]


def given(shift):
    front = np.eye(6, 4, dtype=np.float32) + shift
    parameters = {"front": front, "head": np.zeros((4, 3), np.float32)}
    return {"params": parameters, "weights": "independent", "trainable": "head"}


def by_certify(shift):
    sp.certify(model, X, Y, prior="data-free", **given(shift))


def by_front(shift):
    sp.certify(lambda parameters, x: model(parameters, x + shift), X, Y, prior="data-free", **given(0))


def by_hand(shift):
    task = sp.models.task(model, sample := sp.data.Sample(X, Y), **given(shift))
    posterior = sp.Gaussian(task.initial, {"head": np.float32(1)})
    sp.assess(task, sample, sp.priors.data_free(task, sample, sigma=1.0), posterior)


def by_cap(shift):
    """A cap is in units of the scaled targets, so hosts with other data may have another."""
    sample = sp.data.Sample(X, X[:, 0])
    task = sp.models.task("linear", sample, loss="absolute", loss_cap=1.0 + float(shift))
    prior = sp.priors.data_free(task, sample, sigma=1.0)
    sp.assess(task, sample, prior, sp.Gaussian(task.initial, jax.tree.map(np.ones_like, task.initial)))


def by_data(shift):
    sp.certify("linear", X + shift, Y)


@pytest.mark.parametrize("run", [by_certify, by_front, by_hand, by_cap, by_data])
def test_frozen_weights_losses_or_data_that_differ_between_hosts_are_refused(run, monkeypatch):
    sent = []

    def gather(own):
        sent.append(own)
        if np.array_equal(sent[0], own):
            raise Stop
        return np.stack([sent[0], own])

    monkeypatch.setattr(hosts, "jax", type("TwoHosts", (), {"process_count": lambda: 2}))
    monkeypatch.setattr(hosts, "multihost_utils", type("Exchange", (), {"process_allgather": gather}))
    monkeypatch.setattr("stable_priors.pipeline.problem.as_on_first_host", lambda values: values)
    if run is not by_data:  # or the first exchange would be of the data
        monkeypatch.setattr("stable_priors.pipeline.screening.require_same", lambda *_: None)
    for _ in range(2):
        with pytest.raises(Stop):
            run(np.float32(0))
    with pytest.raises(ValueError, match="examples differ" if run is by_data else "frozen weights"):
        run(np.float32(1e-6))

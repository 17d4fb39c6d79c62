"""The graph networks against dense formulas, and their margin bounds against mpmath."""

import jax
import mpmath
import numpy as np
import pytest

import stable_priors as sp
from stable_priors.bounds import graph_margins as bounds
from stable_priors.certificate import IID, Budget
from stable_priors.checks import Plan, graph_margins
from stable_priors.graphs.margins import certificates, network_of
from stable_priors.settings.tables import ModelSettings

SOURCE = np.random.default_rng(0)
GRAPHS, LABELS = sp.graphs.erdos_renyi(8, 7, (0.2, 0.9))
FEATURES = SOURCE.normal(size=(8, 10, 3)).astype(np.float32)
SETTINGS = [ModelSettings("gcn", hidden=(4, 5)), ModelSettings("message-passing", hidden=(4, 4, 4))]


def dense(settings, weights, graph, nodes):
    adjacency, nodes = np.zeros((7, 7)), nodes / np.maximum(np.linalg.norm(nodes, axis=1, keepdims=True), 1)
    adjacency[*graph.edges.T] = adjacency[*graph.edges.T[::-1]] = 1
    if settings.name == "gcn":
        root, states = np.diag((graph.degrees + 1.0) ** -0.5), nodes
        for layer in range(2):
            states = np.maximum(
                root @ (adjacency + np.eye(7)) @ root @ states @ weights[f"hidden/{layer}/kernel"], 0
            )
    else:
        adjacency *= 4 / np.maximum(np.maximum.outer(graph.degrees, graph.degrees), 4)
        assert np.linalg.norm(adjacency, 2) <= 4 + 1e-9
        states = np.zeros((7, 4))
        for _ in range(3):
            messages = np.tanh(adjacency @ np.tanh(states)) @ weights["messages/kernel"]
            states = np.maximum(nodes @ weights["inputs/kernel"] + messages, 0)
    return states.mean(0) @ weights["head/kernel"]


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: settings.name)
def test_a_network_is_its_formula_whatever_the_padding_holds(settings):
    x = sp.graphs.Padding(10, 24, degrees=3)(GRAPHS) | {"nodes": FEATURES}
    x["edges"][:, -3:] = [[0, 8], [3, 99], [-1, 2]]  # to a masked node, and to none
    task = sp.models.task(settings.name, sp.data.Sample(x, LABELS), hidden=settings.hidden)
    weights, apply = jax.device_get(task.initial), jax.jit(jax.vmap(task.apply, (None, 0)))
    expected = [dense(settings, weights, *pair) for pair in zip(GRAPHS, FEATURES[:, :7], strict=True)]
    assert np.asarray(apply(weights, x)) == pytest.approx(np.array(expected), abs=1e-5)
    network = network_of(settings, weights)
    assert np.linalg.norm(expected, axis=1).max() <= network.largest_scores(network.norms) * network.scale


def test_the_spectral_form_is_the_stated_formula():
    matrices, m = [3 * np.eye(2), np.diag([2.0, 1.0])], 10**6
    margins = 6 * np.where(np.arange(m) < m // 10, 0.05, 0.9)
    made = certificates(bounds.Gcn(matrices), margins, 4, Budget(0.05, searched=7), (IID,))
    spectral, margin = made["spectral"], mpmath.mpf(2) ** -0.25
    kl = 12 * 4 * (mpmath.sqrt(2) + mpmath.sqrt(2 * mpmath.log(2 * m))) ** 2 * 3.25 / margin**2
    assert spectral.terms.kl == pytest.approx(float(kl)) and made["degree"].terms.kl == pytest.approx(
        float(5 * kl)
    )
    q, cost = 0.1 + mpmath.mpf(0.9) / m, (kl + mpmath.log(2 * 1000 * 7 * 99 / 0.05)) / m
    root = mpmath.findroot(
        lambda p: q * mpmath.log(q / p) + (1 - q) * mpmath.log((1 - q) / (1 - p)) - cost, 0.15
    )
    assert 0 <= spectral.bound - root / (1 - mpmath.mpf(1) / m) < 1e-9
    assert made["perturbation"].bound < spectral.bound < made["degree"].bound


@pytest.mark.parametrize("rounds", [2, 4])
def test_the_perturbation_form_takes_the_widest_noise_that_its_proof_allows(rounds):
    matrices = [SOURCE.normal(size=shape) / 4 for shape in ((3, 4), (4, 4), (4, 2))]
    norms, squares = [np.linalg.norm(one, 2) for one in matrices], sum(np.sum(one**2) for one in matrices)
    margins, failures, kls, _ = bounds.MessagePassing(matrices, rounds, 3).bounds(100, 9)["perturbation"]

    def largest(first, reused, head):
        return first * head * sum((3 * reused) ** power for power in range(rounds))

    for at in (90, 0), (100, 10), (70, 23):
        sigma, u = np.sqrt(squares / (2 * kls[at])), np.sqrt(2 * np.log(3 / failures[at]))
        radii = sigma * (np.array([2, 4, 2**0.5]) + u)
        narrow, wide = (2**0.5 * (largest(*(norms + k * radii)) - largest(*norms)) for k in (1, 2**0.25))
        assert narrow <= margins[at] / 2 < wide


@pytest.mark.parametrize("margins", [np.zeros(10**4), np.full(10**4, np.nan), np.full(10**4, np.inf)])
def test_ties_and_overflows_count_as_errors(margins):
    for matrix in np.eye(2), np.zeros((2, 2)):
        made = certificates(bounds.Gcn([matrix, matrix]), margins, 1, Budget(0.05), (IID,))
        assert {one.useless for one in made.values()} == {"vacuous"}


def test_the_check_of_the_margins_passes_and_finds_a_smaller_move(monkeypatch):
    def verdicts():
        return [finding.verdict for finding in graph_margins.check(Plan(repeats=50, pipeline_repeats=1))]

    assert sorted(verdicts()) == ["caught"] * 2 + ["holds"] * 7
    honest = bounds.Network.move
    monkeypatch.setattr(bounds.Network, "move", lambda *arguments: 0.98 * honest(*arguments))
    assert verdicts().count("violated") == 2

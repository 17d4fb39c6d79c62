"""The margin bounds of graph networks: the two steps of their proof, and then their coverage."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from stable_priors._runtime.keys import generator
from stable_priors._runtime.weights import Weights
from stable_priors.certificate import IID, Budget
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage
from stable_priors.checks.trained import coverage
from stable_priors.data.sample import Sample
from stable_priors.graphs import Graph, Padding, erdos_renyi
from stable_priors.graphs.margins import certificates, margins_of, network_of
from stable_priors.models.building import task as task_of
from stable_priors.models.tasks import Task
from stable_priors.settings.tables import ModelSettings

EXAMPLES = 100_000  # far fewer leave the bounds vacuous
GCN, MESSAGES = ModelSettings("gcn", hidden=(2,)), ModelSettings("message-passing", hidden=(2, 2), degree=4)
_PADDING = Padding(nodes=6, edges=15, degrees=2)
_GRAPHS, _FLIPPED = 512, 0.05
_SMALL = 0.01  # weights on which tanh is nearly linear
_FLOAT32 = 1 + 1e-4
_WIDTH, _DEVIATIONS = 16, 1.5


def check(plan: Plan) -> Iterator[Coverage | Comparison]:
    graphs, labels = erdos_renyi(_GRAPHS, _PADDING.nodes, (0.02, 0.9), plan.seed)
    graphs[0] = Graph(list(combinations(range(_PADDING.nodes), 2)))
    flipped = generator(plan.seed, "check flipped graphs").random(_GRAPHS) < _FLIPPED
    population = Sample(_PADDING(graphs), (labels ^ flipped).astype(np.int32))
    tasks = {one: task_of(one.name, population, hidden=one.hidden) for one in (GCN, MESSAGES)}
    for settings, task in tasks.items():
        yield from _moves(settings, task, population)
    yield from _reused_noise(plan)
    for settings, task in tasks.items():
        yield from _coverage(plan, settings, task, population)


def _moves(settings: ModelSettings, task: Task, population: Sample) -> Iterator[Comparison]:
    """Double weights that all lie along one direction. On the complete graph that attains the bound."""
    along = np.array([[0, 0], [0, _SMALL]], np.float32)
    across = np.array([[0, 0], [-1, 1]], np.float32) / math.sqrt(2)
    weights = {name: across if name.startswith("head") else along for name in task.initial}
    if "messages/kernel" in weights:
        weights["messages/kernel"] = along / _SMALL
    before, after = (
        margins_of(task, {name: size * one for name, one in weights.items()}, population) for size in (1, 2)
    )
    actual = float(np.abs(after - before).max())

    def stated(settings: ModelSettings) -> float:
        network = network_of(settings, weights)
        return float(network.move(network.norms)) * network.scale * _FLOAT32

    yield Comparison("a margin's move", settings.name, stated(settings), actual)
    if settings is MESSAGES:
        without = stated(replace(settings, degree=1))
        yield Comparison(
            "the same without the degree (control)", settings.name, without, actual, role="control"
        )


def _reused_noise(plan: Plan) -> Iterator[Comparison]:
    """An input that depends on a matrix's noise may be stretched by that noise's spectral norm."""
    noise = generator(plan.seed, "check reused noise").standard_normal((plan.repeats, _WIDTH, _WIDTH))
    square: Weights = {f"{name}/kernel": np.eye(_WIDTH) for name in ("inputs", "messages", "head")}
    once, reused, _ = network_of(MESSAGES, square).stretches + _DEVIATIONS
    norms, chance = np.linalg.norm(noise, 2, (1, 2)), math.exp(-(_DEVIATIONS**2) / 2)
    yield Comparison("chance of a longer stretch", "reused noise", chance, float(np.mean(norms > reused)))
    exceeded = float(np.mean(norms > once))
    yield Comparison("the same as if used once (control)", "reused noise", chance, exceeded, role="control")


def _coverage(plan: Plan, settings: ModelSettings, task: Task, population: Sample) -> Iterator[Coverage]:
    """The network compares the shares of nodes with and without neighbours."""
    weights = {
        name: np.eye(2, dtype=np.float32) * (_SMALL if "messages" in name else 1) for name in task.initial
    }
    network, margins = network_of(settings, weights), margins_of(task, weights, population)
    source, budget = generator(plan.seed, "check graph margins"), Budget(plan.delta)
    made = [
        certificates(network, source.choice(margins, EXAMPLES), _PADDING.nodes - 1, budget, (IID,))
        for _ in range(max(plan.pipeline_repeats // 8, 1))
    ]
    for form in made[0]:
        drawn = [one[form] for one in made]
        yield coverage(f"margin bound, {form}", settings.name, "certified", drawn, np.mean(margins <= 0))

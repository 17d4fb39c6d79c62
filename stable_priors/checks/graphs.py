"""Graph networks on finite populations, under cross-fit and trajectory priors and by their margins."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import jax
import numpy as np
import optax

from stable_priors._runtime.keys import generator
from stable_priors._runtime.weights import Weights, add
from stable_priors.bounds.graph_margins import Margin
from stable_priors.bounds.rules import Terms
from stable_priors.certificate import Certificate
from stable_priors.checks import graph_margins
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage
from stable_priors.checks.trained import coverage, true_risk
from stable_priors.checks.trajectory import samples
from stable_priors.data.sample import Sample
from stable_priors.descent.public import descend
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.protocols import Posterior
from stable_priors.evaluation.assessment import assess
from stable_priors.graphs import Padding, erdos_renyi
from stable_priors.graphs.margins import margins_of
from stable_priors.models.building import task as task_of
from stable_priors.models.tasks import Task
from stable_priors.priors.constructors import unseen
from stable_priors.priors.trajectories import trajectory

GRAPHS = 2048
_PADDING = Padding(nodes=6, edges=15, degrees=6)
_CHANCES = (0.25, 0.6)
_MARKS = 64  # random features that tell graphs apart, so that a network can memorise their labels
_SIGMA = 0.1
_DRAWS = 2000
_SHARE = 20  # each problem gets one in so many of the repeats

_descend = jax.jit(lambda task, sample, rate: descend(task, sample, optax.adam(rate), steps=64))


def check(plan: Plan) -> Iterator[Coverage | Comparison]:
    yield from graph_margins.check(plan)
    yield from cross_fit(plan)
    yield from trajectories(plan)


def cross_fit(plan: Plan) -> Iterator[Coverage]:
    """Message passing, whose reused weights need real draws. The controls memorise random labels."""
    population, noise = _populations(plan)
    task = task_of("message-passing", population, plan.seed, hidden=(8, 8))
    honest, true_risks, leaky, misprinted = [], [], [], []
    for sample, seed in samples(plan, population, "Erdos-Renyi", plan.pipeline_repeats // _SHARE):
        made, posterior = _cross_fitted(plan, task, sample, lambda part: _descend(task, part, 0.005), seed)
        honest.append(made)
        true_risks.append(true_risk(task, population, posterior, seed))
    for sample, seed in samples(plan, noise, "random graph labels", plan.pipeline_repeats // _SHARE):
        seen = _descend(task, sample, 0.1)
        leaky.append(_cross_fitted(plan, task, sample, lambda _, seen=seen: seen, seed)[0])
        # If the empirical term had no margin, an infinite margin would remove KL at no cost.
        errors = np.mean(margins_of(task, add(task.initial, seen), sample) <= 0)
        rule = Margin(sample.size, math.inf, 1 / sample.size)
        misprinted.append((errors, rule.bound(errors, Terms(0.0), math.log(plan.delta))))
    yield coverage("cross-fit", "Erdos-Renyi", "certified", honest, true_risks)
    yield coverage("centre that saw its fold", "random labels", "control", leaky, 0.5)
    risks, bounds = np.transpose(misprinted)
    yield Coverage.of(
        "margin bound without margin", "random labels", "control", plan.delta, risks, 0.5, bounds
    )


def trajectories(plan: Plan) -> Iterator[Coverage]:
    """One fixed GCN. On random labels it has little noise, and the control does not pay the leak."""
    population, noise = _populations(plan)
    task = task_of("gcn", population, plan.seed, hidden=(8,))
    honest, true_risks, paid, unpaid = [], [], [], []
    for sample, seed in samples(plan, population, "Erdos-Renyi", plan.pipeline_repeats // _SHARE):
        prior = trajectory(task, sample, steps=16, folds=2, seed=seed)
        honest.append(assess(task, sample, prior, prior.at_centre(), delta=plan.delta))
        true_risks.append(true_risk(task, population, prior.at_centre(), seed))
    for sample, seed in samples(plan, noise, "random graph labels", plan.pipeline_repeats // _SHARE):
        prior = trajectory(
            task, sample, steps=16, folds=2, seed=seed, learning_rate=0.5, leak=300, directions=128
        )
        made = assess(task, sample, prior, prior.at_centre(), delta=plan.delta)
        paid.append(made)
        unpaid.append(replace(made, rule=replace(made.rule, leak=0.0)))
    yield coverage("trajectory, fixed", "Erdos-Renyi", "certified", honest, true_risks)
    yield coverage("trajectory, fixed", "random labels", "certified", paid, 0.5)
    yield coverage("leak unpaid", "random labels", "control", unpaid, 0.5)


def _cross_fitted(
    plan: Plan, task: Task, sample: Sample, centre: Callable[..., Weights], seed: int
) -> tuple[Certificate, Posterior]:
    """Certify the posterior that lies midway between the folds' priors."""
    prior = unseen(centre, sample, sigma=_SIGMA, seed=seed)
    mean = jax.tree.map(lambda centres: np.mean(centres, 0), prior.centres)
    posterior = Gaussian(mean, jax.tree.map(lambda _: np.float32(_SIGMA), mean))
    return assess(task, sample, prior, posterior, delta=plan.delta, draws=_DRAWS, seed=seed), posterior


def _populations(plan: Plan) -> tuple[Sample, Sample]:
    """Return labelled graphs, and the same graphs, marked, with both labels: their true risk is 1/2."""
    graphs, labels = erdos_renyi(GRAPHS, _PADDING.nodes, _CHANCES, plan.seed)
    x = _PADDING(graphs)
    marks = generator(plan.seed, "check graphs' marks").standard_normal((GRAPHS, 1, _MARKS), np.float32)
    plain, marked = (
        x | {"nodes": np.concatenate([x["nodes"], np.repeat(size * marks, _PADDING.nodes, 1)], 2)}
        for size in (0, 1)
    )
    twice = {name: np.repeat(leaf, 2, axis=0) for name, leaf in marked.items()}
    return Sample(plain, labels.astype(np.int32)), Sample(twice, np.arange(2 * GRAPHS, dtype=np.int32) % 2)

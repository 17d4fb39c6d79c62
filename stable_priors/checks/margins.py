"""The margin bounds, on two inputs. The mean is surely right on the first, and barely wrong on the second."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from stable_priors._runtime.keys import generator
from stable_priors._util.progress import track
from stable_priors.bounds import spectral_margin
from stable_priors.certificate import Budget
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Coverage
from stable_priors.checks.trained import coverage, few_samples, true_risk
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.evaluation.assessment import HEADLINE, certificates
from stable_priors.evaluation.predictors.mean import Mean
from stable_priors.models.tasks import build_task
from stable_priors.priors.constructors import data_free
from stable_priors.settings.tables import ModelSettings

M = 20_000
SECOND = 0.3  # the probability of the second input, whose label is 1
NARROW = 0.02  # the posterior's standard deviation
_PROBLEM = "two inputs"
_DRAWS = 40_000
_INPUTS = np.eye(2, dtype=np.float32)
_POPULATION = Sample(_INPUTS[[0] * 7 + [1] * 3], np.array([0] * 7 + [1] * 3, np.int32))
_BARELY = [[1, -1], [1e-4, 0]]
# For each form: its model, its weights, and a c that is too large at a margin of 0.
_CASES: dict[str, tuple[ModelSettings, dict[str, Any], float]] = {
    "linear": (ModelSettings("linear", bias=0), {"head/kernel": _BARELY}, 0.7),
    "last layer": (
        ModelSettings("mlp", hidden=(2,)),
        {
            "hidden/0/kernel": 4 * _INPUTS,
            "hidden/0/bias": [-2, -2],
            "head/kernel": _BARELY,
            "head/bias": [0, 0],
        },
        0.7,
    ),
    "spectral": (
        ModelSettings("relu", hidden=(2,), bias=0),
        {"hidden/0/kernel": _INPUTS, "head/kernel": _BARELY},
        1.0,
    ),
    # On the second input the signs are +1 with probability 0.94 and 1, so the posterior seldom errs.
    "SHEL": (
        ModelSettings("shel", hidden=(2,), bias=0),
        {"hidden/kernel": [[-1, 1], [NARROW * ndtri(0.94), 1]], "head/kernel": [[0, 1], [0, -0.9]]},
        0.5,
    ),
}


def check(plan: Plan) -> Iterator[Coverage]:
    for name, (settings, weights, too_large) in track(list(_CASES.items()), "Margins"):
        yield from _form(plan, name, settings, weights, too_large)
    yield from _by_norms(plan)


def _form(
    plan: Plan, name: str, settings: ModelSettings, weights: Any, too_large: float
) -> Iterator[Coverage]:
    task, source = build_task(settings, (2,), 2, plan.seed), generator(plan.seed, f"check {name}")
    mean = {key: np.asarray(weights[key], np.float32) - np.asarray(w) for key, w in task.initial.items()}
    posterior, honest, broken = Gaussian(mean, dict.fromkeys(mean, np.float32(NARROW))), [], []
    for _ in range(few_samples(plan)):
        sample, seed = _POPULATION.take(source.integers(10, size=M)), int(source.integers(2**32))
        prior, budget, at_zero = (
            data_free(task, sample, sigma=2.0).closed(),
            Budget(plan.delta),
            Mean(seed, copies=1),
        )
        best, plain = (
            certificates(task, sample, {HEADLINE: prior}, posterior, budget, _DRAWS, seed, (), one)[HEADLINE]
            for one in (at_zero.picked(task, sample, prior, posterior, budget), at_zero)
        )
        honest.append(best)
        broken.append(replace(plain, rule=replace(plain.rule, c=too_large)))  # type: ignore[type-var]
    shipped = at_zero.shipped(task, prior, posterior)
    truth = true_risk(task, _POPULATION, shipped, plan.seed, _DRAWS)
    yield coverage(f"mean, {name}", _PROBLEM, "certified", honest, truth)
    yield coverage(f"{name}, c = {too_large}", _PROBLEM, "control", broken, truth)


def _by_norms(plan: Plan) -> Iterator[Coverage]:
    """The spectral case's network, by its norms. Then one that memorises coins, as if its norms were 1."""
    m, source = 10**6, generator(plan.seed, "check norms")
    layers = [np.array(w, np.float64) for w in _CASES["spectral"][1].values()]
    norms = [[float(np.linalg.norm(w, order)) for w in layers] for order in (2, "fro")]
    risks = source.binomial(m, SECOND, few_samples(plan)) / m
    bounds = [spectral_margin(risk, 1.9, norms[0], norms[1], 2, m, plan.delta) for risk in risks]
    yield Coverage.of("spectral_margin", _PROBLEM, "certified", plan.delta, risks, SECOND, bounds)
    understated = spectral_margin(0.0, 1.0, [1, 1], [1, 1], 2, m, plan.delta)
    yield Coverage.of("norms of 1", "memorised coins", "control", plan.delta, 0 * risks, 0.5, understated)

"""Regression under the named losses, with heavy-tailed targets far from 0.

A finite population is drawn from with replacement. Its true risk is taken in the target's units from the
predictions that a user would get, so the scaling of the targets is tested with the bound.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from stable_priors._runtime.keys import generator, stream
from stable_priors._util.optional import known
from stable_priors.bounds.rules import Unseen
from stable_priors.certificate import Certificate
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage
from stable_priors.checks.sensitivities import against_every_neighbour
from stable_priors.checks.trained import coverage, headline, setups
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent
from stable_priors.evaluation.risk import draw_outputs
from stable_priors.models.building import task
from stable_priors.models.tasks import Task
from stable_priors.pipeline.facts import DataFacts
from stable_priors.pipeline.units import as_error
from stable_priors.settings.config import Config, configure
from stable_priors.settings.tables import DescentSettings

_POPULATION = 8000  # with a draw for each, the true risk's standard error is below 0.006
_ORIGIN, _SPREAD, _CAP = 1e9, 50.0, 150.0
_SMALL: dict[str, Any] = {
    "features": {"set_aside": 200},
    "model": {"loss_cap": _CAP},
    "posterior": {"steps": 60},
    "risk": {"draws": 10_000},
}
_PROVED = {"model.loss": "absolute", "prior.kind": "proved", "prior.steps": 4, "prior.scale": 1.0}
_CROSS_FIT = {"model.loss": "squared", "prior.kind": "cross-fit"}
_MEMORISING = _PROVED | {"prior.steps": 200, "prior.sigma": 0.05, "posterior.steps": 0}
_M = 6  # where every sample is tried


def check(plan: Plan) -> Iterator[Coverage | Comparison]:
    source, problem = generator(plan.seed, "regression"), "heavy-tailed targets"
    x = source.standard_normal((_POPULATION, 200))
    noise = source.standard_t(2, _POPULATION)
    signal = x[:, :4], _ORIGIN + _SPREAD * (x[:, 0] + 0.3 * noise)

    yield coverage("absolute, proved", problem, "certified", *_runs(plan, _PROVED, *signal, 800))
    certificates, risks = _runs(plan, _CROSS_FIT, *signal, 800)
    bounds, errors = np.array([one.bound for one in certificates]), np.sqrt(risks)
    in_caps = [as_error(bound, _config(_CROSS_FIT).model) / _CAP for bound in bounds]
    empirical = np.sqrt([one.risk.mean for one in certificates])
    yield Coverage.of("squared, cross-fit", problem, "certified", plan.delta, empirical, errors, in_caps)
    yield Coverage.of("squared, with no root", problem, "control", plan.delta, 0.0, errors, bounds)

    certificates, risks = _runs(plan, _MEMORISING, x, _ORIGIN + _SPREAD * np.sign(noise), 300, "none")
    ordinary = [replace(one, rule=Unseen((one.rule.m,))) for one in certificates]
    yield coverage("Maurer, trained prior", "targets of pure noise", "control", ordinary, risks)
    yield from sensitivities()


def _config(settings: dict[str, Any]) -> Config:
    return configure(_SMALL, settings)


def _runs(
    plan: Plan, settings: dict[str, Any], x: Any, y: Any, rows: int, features: str = "scale"
) -> tuple[list[Certificate], list[float]]:
    """Return the certificate of each drawn sample, and its predictor's risk on the population."""
    config, certificates, risks = _config(settings | {"features.kind": features}), [], []

    def draw(source: np.random.Generator) -> tuple[Any, Any]:
        chosen = source.integers(len(y), size=rows)
        return x[chosen], y[chosen]

    for setup in setups(plan, config, None, draw, f"Regression, {config.prior.kind}"):
        (certificate, posterior), problem = headline(setup), setup.problem
        key = stream(setup.config.seed, "population")
        outputs = draw_outputs(problem.task, problem.features(x), posterior, key)
        errors = np.abs(DataFacts.of(problem, "").predictions(problem.task, outputs) - y)
        certificates.append(certificate)
        risks.append(float(np.mean(np.minimum(errors / _CAP, 1) ** known(config.model.power))))
    return certificates, risks


def sensitivities() -> Iterator[Comparison]:
    """Train the linear regressor on every sample from a few points, some with huge inputs or targets."""
    x = np.array([[1, 0], [1, 0], [0.6, 0.8], [1e6, 0], [-30, 40]], np.float32)
    points = Sample(x, np.array([1e15, -1e15, 0.3, 0, -20], np.float32))

    huber = task("linear", points, loss="absolute", loss_cap=1.0, bias=0.0, input_norm=1.0)
    unweighted = Task(**vars(huber))  # the same loss, with no less weight for long rows
    descent = Descent.plan(DescentSettings(4, 2.0), _M, seed=0)
    yield from against_every_neighbour(huber, points, descent, _M, "")
    yield from against_every_neighbour(huber, points, descent, _M, ", unweighted", control=unweighted)

"""Run the stages of `certify` on one drawn sample after another.

The choice of prior happens on the host, so this is a loop. Its stages are compiled once.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from stable_priors._runtime.keys import generator, stream
from stable_priors._util.progress import track
from stable_priors.certificate import Certificate
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Coverage, Role
from stable_priors.data.sample import Sample
from stable_priors.distributions.protocols import Posterior
from stable_priors.evaluation.assessment import assess
from stable_priors.evaluation.risk import monte_carlo_risk
from stable_priors.models.tasks import Task
from stable_priors.pipeline.problem import prepare
from stable_priors.pipeline.setup import Setup, set_up
from stable_priors.pipeline.user_code import UserCode
from stable_priors.posterior.selection import fit_posterior
from stable_priors.settings.config import Config

FEWEST_SAMPLES = 4  # fewer can hardly catch a control
_POPULATION_DRAWS = 12_000  # the true risk's standard error is then below 0.005


def few_samples(plan: Plan) -> int:
    """How many samples a dear problem gets."""
    return max(plan.pipeline_repeats // 4, FEWEST_SAMPLES)


def setups(
    plan: Plan,
    config: Config,
    code: UserCode | None,
    draw: Callable[[np.random.Generator], tuple[Any, ...]],
    label: str,
) -> Iterator[Setup]:
    """Yield a run for each repeat, with its own seed, and the arrays that `draw(generator)` returns."""
    source = generator(plan.seed, f"check {label}")
    for _ in track(range(plan.pipeline_repeats), label):
        seeded = replace(config, delta=plan.delta, seed=int(source.integers(2**32)))
        yield set_up(prepare(seeded, *draw(source), code=code))


def headline(setup: Setup, understated: float = 1) -> tuple[Certificate, Posterior]:
    """Return `certify`'s certificate, or one trained on a sensitivity divided by `understated`."""
    candidates = [
        replace(one, prior=replace(one.prior, grounds=one.prior.grounds.scaled(1 / understated)))
        for one in setup.candidates()
    ]
    chosen, trained = fit_posterior(setup.fitting(candidates[0].prior), candidates)
    prior, problem, config = chosen.prior.on_rungs(*trained.rungs), setup.problem, setup.config
    stages = problem.task, problem.sample, prior, trained.posterior
    certificate = assess(
        *stages, delta=config.delta, draws=config.risk.draws, seed=config.seed, searched=setup.budget.searched
    )
    return certificate, prior.posterior(trained.posterior)


def true_risk(
    task: Task, population: Sample, posterior: Posterior, seed: int, draws: int = _POPULATION_DRAWS
) -> float:
    return monte_carlo_risk(task, population, posterior, draws, stream(seed, "population")).mean


def coverage(
    statement: str, problem: str, role: Role, certificates: list[Certificate], true_risks: Any
) -> Coverage:
    risks, bounds = np.transpose([(c.risk.mean, c.bound) for c in certificates])
    return Coverage.of(statement, problem, role, certificates[0].delta, risks, true_risks, bounds)

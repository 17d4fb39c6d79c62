"""data -> features -> descent -> sensitivity -> prior -> posterior -> risk -> certificate"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import jax
import pandas as pd

from stable_priors._runtime.keys import stream
from stable_priors._util.optional import known
from stable_priors.certificate import Certificate
from stable_priors.distributions.protocols import Fitted, Posterior
from stable_priors.evaluation.assessment import HEADLINE, certificates, require_matching, with_theorems
from stable_priors.evaluation.predictors import RANDOM, Predictor
from stable_priors.evaluation.risk import monte_carlo_risk
from stable_priors.hosts import require_same_model
from stable_priors.models.adapter import fingerprint_of
from stable_priors.models.inputs import example_of
from stable_priors.pipeline.facts import DataFacts
from stable_priors.pipeline.footprint import require_room
from stable_priors.pipeline.premises import stated_premises
from stable_priors.pipeline.problem import Problem
from stable_priors.pipeline.request import Request
from stable_priors.pipeline.result import Choice, Result
from stable_priors.pipeline.screening import screened
from stable_priors.pipeline.setup import Setup, predictor_of, set_up
from stable_priors.pipeline.unread import require_read, unread_by_run
from stable_priors.posterior.selection import fit_posterior
from stable_priors.posterior.training import Info
from stable_priors.priors.prior import Prior
from stable_priors.priors.recipe import Candidate

_TEST_DRAWS = 20_000


def run_pipeline(request: Request) -> Result:
    """Run every stage on a user's arrays."""
    config, code, examples = request.config, request.code, request.examples
    require_read([(config, unread_by_run(config, code, examples))])
    seconds: dict[str, float] = {}
    with _timed(seconds, "features"):
        problem = screened(config, code, examples)
    result = certify_problem(problem, examples.sha256)
    return replace(result, seconds=seconds | result.seconds)


def certify_problem(
    problem: Problem, sha256: str, build: Callable[[Setup], list[Candidate]] = Setup.candidates
) -> Result:
    """Run the stages that follow the features. `sha256` identifies the user's arrays."""
    seconds: dict[str, float] = {}
    with _timed(seconds, "priors"):
        setup = set_up(problem)
        problem = setup.problem
        require_room(setup)
        require_same_model(partial(_whole_model, problem))
        setup.recipe.require_sound(problem.task)
        candidates = build(setup)
        for candidate in candidates:
            require_matching(problem.task, problem.sample, candidate.prior)
    with _timed(seconds, "posterior"):
        chosen, trained = fit_posterior(setup.fitting(candidates[0].prior), candidates)
        prior, scale = chosen.prior.on_rungs(*trained.rungs), chosen.prior.ladders[1].rung(trained.rungs[1])
    with _timed(seconds, "stability"):
        distances = None if chosen.distances is None else scale * chosen.distances()
    with _timed(seconds, "certificate"):
        parts = problem.task, problem.sample, prior, trained.posterior
        predictor = predictor_of(problem.config, prior).picked(*parts, setup.budget)
        made = assess_run(setup, prior, trained.posterior, predictor)
    with _timed(seconds, "test"):
        test_risk = held_out_risk(problem, predictor.shipped(problem.task, prior, trained.posterior))
    return Result(
        config=problem.config,
        certificate=made.pop(HEADLINE),
        theorems=made,
        prior=prior,
        choice=Choice(
            chosen.steps, chosen.learning_rate, scale, prior.candidates, chosen.index, predictor.pick
        ),
        posterior=trained.posterior,
        distances=distances,
        test_risk=test_risk,
        initial=problem.task.initial,
        adapter=problem.adapter,
        features=problem.features,
        data=DataFacts.of(problem, sha256),
        fingerprint=problem.adapter.fingerprint,
        seconds=seconds,
        touched=problem.touched,
        history=pd.DataFrame(trained.history, columns=Info._fields).astype({"step": int}),
        trajectory=chosen.trajectory and chosen.trajectory.table,
        releases=chosen.trajectory and chosen.trajectory.releases,
    )


def assess_run(
    setup: Setup,
    prior: Prior,
    fitted: Fitted,
    predictor: Predictor = RANDOM,
    stored: dict[str, Certificate] | None = None,
) -> dict[str, Certificate]:
    """Return the headline certificate and the theorems', as `assess` makes them."""
    problem, config = setup.problem, setup.config
    how = (
        setup.budget,
        known(config.risk.draws),
        config.seed,
        stated_premises(setup),
        predictor,
        bool(config.per_class),
    )
    priors = with_theorems(prior, fitted) if config.is_plain else {HEADLINE: prior}
    return certificates(problem.task, problem.sample, priors, fitted, *how, stored)


def held_out_risk(problem: Problem, posterior: Posterior) -> float | None:
    """Estimate the certified predictor's risk on the test examples, which nothing else reads."""
    if problem.test is None:
        return None
    draws, key = min(_TEST_DRAWS, known(problem.config.risk.draws)), stream(problem.config.seed, "test")
    return monte_carlo_risk(problem.task, problem.test, posterior, draws, key).mean


def _whole_model(problem: Problem) -> str:
    """Describe its code and its frozen arrays, even in layers that run outside the task."""
    whole = problem.adapter.whole
    code = jax.jit(whole.call).lower(whole.arrays(problem.task.initial), example_of(problem.inputs))
    return f"{problem.adapter.fingerprint} {fingerprint_of(jax.tree.leaves(whole.frozen))} {code.as_text()}"


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start

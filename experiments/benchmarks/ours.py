"""The package's side of each comparison. Only the certificates read real data."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import stable_priors as sp
from experiments.benchmarks import edge_fit
from experiments.benchmarks.timing import Timing, product_seconds, with_jax
from experiments.methods import shifted_fit
from stable_priors._runtime.keys import stream
from stable_priors.data.datasets import load_dataset
from stable_priors.descent.plain import Descent
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.evaluation.risk import monte_carlo_risk
from stable_priors.pipeline.problem import Problem, prepare
from stable_priors.pipeline.setup import Setup, set_up
from stable_priors.posterior.selection import fit_posterior
from stable_priors.settings.config import Config, configure
from stable_priors.settings.tables import DescentSettings, NeighbourSettings
from stable_priors.stability.measure import measure

MODELS = {
    "mlp": {"model.name": "mlp"},
    "cnn": {"model.name": "cnn"},
    "784-64-10": {"model.name": "mlp", "model.hidden": [64]},
}
METHODS = Path(__file__).parents[1] / "methods"
# Each fit reads half of MNIST, and the posterior is the narrow prior around its result: a hold-out bound.
FITS = {"mlp": partial(shifted_fit.fit, steps=2000), "cnn": edge_fit.fit}
HOLD_OUT = {"delta": 0.035, "data.source": "mnist", "prior.sigma": 1e-4, "posterior.steps": 0}
DRAWS = {"mlp": 150_000, "cnn": 60_000}


def product() -> Timing:
    return product_seconds(lambda n: jax.numpy.ones((n, n)), lambda a: (a @ a).block_until_ready())


def monte_carlo(model: str, draws: int, m: int) -> Timing:
    problem = _problem(model, m)
    zeros = jax.tree.map(np.zeros_like, problem.task.initial)
    posterior = Gaussian(zeros, jax.tree.map(lambda leaf: leaf + 0.03, zeros))
    timing, risk = with_jax(
        lambda: monte_carlo_risk(problem.task, problem.sample, posterior, draws, stream(0, "risk"))
    )
    return replace(timing, failed=risk.draws != draws)


def data_free_certificate(method: str, published: float) -> Timing:
    """PBB's own problem: every layer is trained, and the bound counts every example."""
    return _certificate(configure(METHODS / f"{method}.toml"), None, published)


def hold_out_certificate(model: str, published: float) -> Timing:
    config = configure(None, HOLD_OUT | MODELS[model] | {"risk.draws": DRAWS[model]})
    return _certificate(config, sp.Split(FITS[model], 0.5), published)


def posterior_step(model: str, variances: str | None, steps: int) -> Timing:
    """A whole training against the default prior, with its start and its end, over its steps."""
    settings = {"posterior.steps": steps, "posterior.batch_size": 250, "posterior.variances": variances}
    setup = _setup(model, 2000, settings | {"prior.steps": 1, "prior.learning_rate": 0.01})
    candidates = setup.candidates()
    fitting = setup.fitting(candidates[0].prior)
    return with_jax(lambda: fit_posterior(fitting, candidates)[1].score)[0].each_of(steps)


def neighbours(model: str, m: int, steps: int, count: int) -> Timing:
    problem, settings = _problem(model, m), NeighbourSettings(count, ("fresh", "flipped"))
    descent = Descent.plan(DescentSettings(steps, 0.1), m, 0)
    return with_jax(lambda: measure(problem.task, problem.sample, descent, settings, 0).distances)[0]


def priors(model: str, kind: str, steps: tuple[int, ...]) -> Timing:
    setup = _setup(model, 2000, {"prior.kind": kind, "prior.steps": steps, "prior.learning_rate": 0.01})
    return with_jax(lambda: [candidate.prior for candidate in setup.candidates()])[0]


def _certificate(config: Config, prior: sp.Split | None, published: float) -> Timing:
    """From the files of MNIST to the bound."""

    def certify() -> Any:
        data = load_dataset("mnist")
        return sp.certify(None, data.x, data.y, prior=prior, config=config).certificate

    timing, found = with_jax(certify)
    failed = found.grade != "certified" or not found.bound <= published
    return replace(timing, note=f"{math.ceil(found.bound * 1e4) / 1e4:.4f}, {found.grade}", failed=failed)


def _setup(model: str, m: int, settings: dict[str, Any]) -> Setup:
    return set_up(_problem(model, m, settings))


def _problem(model: str, m: int, settings: dict[str, Any] | None = None) -> Problem:
    random = np.random.default_rng(0)
    x, y = random.random((m, 28, 28), np.float32), random.integers(10, size=m)
    return prepare(configure(None, MODELS[model] | (settings or {})), x, y)

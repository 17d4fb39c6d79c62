"""The package's own certificates, with the digits as a finite population drawn from with replacement."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stable_priors._util.optional import known
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Coverage
from stable_priors.checks.trained import coverage, headline, setups, true_risk
from stable_priors.data.datasets import load_dataset
from stable_priors.pipeline.user_code import UserCode
from stable_priors.settings.config import Config, configure

EXAMPLES = 600
_WHOLE: dict[str, Any] = {"model": {"classes": 10}, "searched": 1}  # each sample is drawn afresh
SMALL: dict[str, Any] = _WHOLE | {
    "features": {"kind": "pca", "components": 16},
    "posterior": {"steps": 40, "batch_size": 128, "learning_rate": 0.3},
    "risk": {"draws": 5000},
}
_SMALL_PRIORS = {
    "proved": {"steps": 1, "learning_rate": 4.0},
    "cross-fit": {"steps": 8, "learning_rate": 16.0},
}
_CERTIFIED_KINDS = ("proved", "cross-fit", "data-free", "shards", "laplace", "grid")


def check(plan: Plan) -> Iterator[Coverage]:
    for kind in _CERTIFIED_KINDS if plan.full else _SMALL_PRIORS:
        yield coverage_of(plan, configuration(kind, plan.full), None, f"certify, {kind}")


def coverage_of(plan: Plan, config: Config, code: UserCode | None, statement: str) -> Coverage:
    digits = load_dataset("digits")

    def draw(source: np.random.Generator) -> tuple[Any, ...]:
        rows = source.integers(len(digits.y), size=len(digits.y) if plan.full else EXAMPLES)
        return digits.x[rows], digits.y[rows], (digits.x, digits.y)

    certificates, true_risks = [], []
    for setup in setups(plan, config, code, draw, f"Digits, {config.prior.kind}"):
        (certificate, posterior), problem = headline(setup), setup.problem
        certificates.append(certificate)
        true_risks.append(true_risk(problem.task, known(problem.test), posterior, setup.config.seed))
    return coverage(statement, "digits", "certified", certificates, true_risks)


def configuration(kind: str, full: bool = False) -> Config:
    return configure(_WHOLE if full else SMALL | {"prior": _SMALL_PRIORS[kind]}, {"prior.kind": kind})

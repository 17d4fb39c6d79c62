"""Reinforcement learning where a policy is a table: on the chain, on many actions, and on a bandit's log."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import binom

from stable_priors._runtime.keys import generator
from stable_priors.bounds.rules import Rule, Terms
from stable_priors.checks import processes
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Coverage, Role
from stable_priors.methods.finite import certify_finite
from stable_priors.methods.tabular.bandit import certify_bandit
from stable_priors.methods.tabular.model_based import ModelBased, certify_model_based
from stable_priors.methods.tabular.model_free import AnyTable, ModelFree, certify_model_free

_NEXT_STATES, _EPISODES, _DECISIONS = 10_000, 250, 20_000
_ACTIONS, _FLIPS, _DISCOUNT = 10**6, 100, 0.1
_CONTROL_DELTA = 0.05  # at a far smaller one, even a million coins stay within the false bounds


def on_the_chain(plan: Plan, repeats: int) -> Iterator[Coverage]:
    """The errors of values are in units of the largest value, and a return's risk is 1 less the return."""
    source, chain = generator(plan.seed, "check chain"), processes.chain()
    values, optimal = chain.values(processes.POLICIES), chain.optimal_table()
    returns, found = processes.expected_returns(), []
    for seed in range(repeats):
        sample = processes.transitions(chain, _NEXT_STATES, source)
        based = certify_model_based(sample, delta=plan.delta)
        error = based.posterior @ np.abs(sample.model.values(based.policies) - values).max(1)
        rows = [(0.0, error / sample.largest, based.radius / sample.largest)]
        for prior in (None, (2.5, 2.5)):
            free = certify_model_free(sample, prior=prior, delta=plan.delta, draws=2000, seed=seed)
            error = np.abs(free.posterior.draw(500, source) - optimal).max((1, 2)).mean()
            rows.append((0.0, error / sample.largest, free.certificate.bound))
        best = certify_finite(1 - processes.episode_returns(_EPISODES, source), delta=plan.delta, g=0)
        found.append(
            [*rows, (best.certificate.risk.mean, 1 - best.posterior @ returns, best.certificate.bound)]
        )
    statements = "model-based", "model-free, any table", "model-free", "episodes, 64 policies"
    for statement, columns in zip(statements, np.transpose(found, (1, 2, 0)), strict=True):
        yield Coverage.of(statement, "the chain", "certified", plan.delta, *columns)


def on_many_actions(plan: Plan) -> Iterator[Coverage]:
    """Each of one state's actions is a fair coin between two absorbing states, with rewards 0 and 1.

    The most heads that any action shows is drawn from its exact law, so that no table of them is needed.
    """
    tails = -np.expm1(np.log(generator(plan.seed, "check many actions").random(plan.repeats)) / _ACTIONS)
    error = _DISCOUNT * (binom.isf(tails, _FLIPS, 0.5) / _FLIPS - 0.5)
    amplification = _DISCOUNT / (1 - _DISCOUNT)
    based, free = ModelBased(_FLIPS, 3, amplification), (_FLIPS, 3 * _ACTIONS, amplification, _DISCOUNT)
    cases: list[tuple[str, Role, Rule, float]] = [
        ("model-based", "certified", based, math.log(_ACTIONS)),
        ("model-based, no KL", "control", based, 0),
        ("model-free, any table", "certified", AnyTable(*free), 0),
        ("any table, no ln(actions)", "control", replace(AnyTable(*free), pairs=3), 0),
        ("model-free", "certified", ModelFree(*free), 0),
        ("model-free, no ln(actions)", "control", replace(ModelFree(*free), pairs=3), 0),
    ]
    for statement, role, rule, kl in cases:
        delta = _CONTROL_DELTA if role == "control" else plan.delta
        bound = rule.bound(0.0, Terms(kl), math.log(delta))
        yield Coverage.of(statement, "a million coins", role, delta, 0.0, error, bound)


def on_a_bandit(plan: Plan, repeats: int) -> Iterator[Coverage]:
    """The control caps the weighted cost, and not the weighted reward."""
    source, found = generator(plan.seed, "check bandit"), []
    for _ in range(repeats):
        contexts, actions, rewards, _ = log = processes.bandit_log(_DECISIONS, source)
        result = certify_bandit(*log, shape=processes.BANDIT.shape, cap=5, delta=plan.delta)
        certificate, truth = result.certificate, 1 - (result.policy * processes.BANDIT).sum(1).mean()
        cost = np.mean((1 - rewards) * result.policy[contexts, actions])  # at a cap of 1
        claimed = certificate.rule.bound(cost, certificate.terms, certificate.log_delta)
        found.append([(1 - 5 * (1 - certificate.risk.mean), truth, 1 - result.bound), (cost, truth, claimed)])
    honest, capped = np.transpose(found, (1, 2, 0))
    yield Coverage.of("logged, a table", "20 contexts", "certified", plan.delta, *honest)
    yield Coverage.of("logged, cost capped", "20 contexts", "control", plan.delta, *capped)

import math

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

import stable_priors as sp
from stable_priors.bounds.kl import binary_kl
from stable_priors.bounds.rules import GapRule, Terms, Unseen
from stable_priors.checks import Plan, coins, digits, run_checks, sampling
from stable_priors.checks.adversary import tilted
from stable_priors.checks.results import Comparison, Coverage
from stable_priors.checks.trained import headline
from stable_priors.data.datasets import load_dataset
from stable_priors.models import noise
from stable_priors.pipeline.problem import prepare
from stable_priors.pipeline.setup import set_up

PLAN = Plan(repeats=100, pipeline_repeats=4)


@pytest.mark.parametrize(
    ("part", "controls"),
    [
        ("population", 2),
        ("coins", 3),
        ("sampling", 1),
        ("lemmas", 0),
        ("sensitivities", 1),
        ("rates", 0),
        ("noise", 2),
    ],
)
def test_statements_hold_and_controls_are_caught(part, controls):
    report = run_checks(PLAN, [part])
    assert report.failures == []
    assert [finding.verdict for finding in report.findings[part]].count("caught") == controls


@pytest.mark.parametrize(("part", "controls"), [("draws", 8), ("margins", 5)])
def test_the_parts_with_much_arithmetic_do_too(part, controls, optimised):
    test_statements_hold_and_controls_are_caught(part, controls)


def test_the_stages_that_are_checked_are_those_of_certify(monkeypatch):
    data, config = load_dataset("digits"), digits.configuration("cross-fit")
    x, y = data.x[: digits.EXAMPLES], data.y[: digits.EXAMPLES]
    checked, _ = headline(set_up(prepare(config, x, y)))
    assert checked.bound == sp.certify(None, x, y, config=config).certificate.bound
    monkeypatch.delitem(digits._SMALL_PRIORS, "proved")  # its compilation is slow, and `noise` runs that kind
    assert run_checks(Plan(pipeline_repeats=2), ["digits"]).passed


def test_the_table_of_tilted_coins():
    found = [
        (round(r.kl, 5), *(round(b, 4) for b in (r.ordinary, r.additive, r.stable))) for r in coins.table()
    ]
    assert found == [
        (635.32358, 0.4762, 0.4852, 0.5018),
        (2279.32279, 0.4020, 0.4652, 0.5100),
        (926.87886, 0.4879, 0.4923, 0.5005),
    ]


def test_a_hundredth_of_each_gap_is_found_out(monkeypatch):
    honest = GapRule.penalty
    monkeypatch.setattr(GapRule, "penalty", lambda *arguments: honest(*arguments) / 100)
    findings = run_checks(PLAN, ["population"]).findings["population"]
    theorems = [
        f for f in findings if f.statement.startswith(("Theorem", "Corollary")) and f.role == "certified"
    ]
    assert {f.verdict for f in theorems} == {"violated"}


def test_a_sampler_that_treats_a_reused_weight_as_dense_is_found_out(monkeypatch):
    def every_product(jaxpr, leaves):
        return {e.outvars[0]: (0, 1) for e in jaxpr.eqns if e.primitive.name == "dot_general"}

    pooled = sampling._pooled
    monkeypatch.setattr(
        sampling, "_pooled", lambda weights, x: pooled(weights, x)
    )  # so that it is traced anew
    monkeypatch.setattr(noise, "_vector_products", every_product)
    monkeypatch.setattr(noise, "_deviation", lambda product, vector, scale, side: (scale.unit, True))
    assert [f.statement for f in run_checks(PLAN, ["sampling"]).failures] == ["Monte Carlo"]


def use_of_maurer(risk, true_risk, kl, m):
    return (
        m * binary_kl(risk, np.maximum(risk, true_risk)) / Unseen((m,)).complexity(Terms(kl), math.log(0.05))
    )


def test_the_search_is_as_good_as_brute_force():
    random, m = np.random.default_rng(0), 1000
    true_risks = np.array([0.05, 0.2, 0.22, 0.4])
    risks, priors = random.binomial(m, true_risks, (20, 4)) / m, random.dirichlet(np.ones(4), 20)
    found = use_of_maurer(*tilted(np.log(priors)[:, None], risks, true_risks, m)[:3], m).max(1)
    others = random.dirichlet(np.full(4, 0.3), 10_000)
    for best, risk, prior in zip(found, risks, priors, strict=True):
        assert (
            best
            >= 0.98
            * use_of_maurer(others @ risk, others @ true_risks, entropy(others, prior, axis=1), m).max()
        )


def test_one_dimension_misses_the_planted_violation():
    risks, true_risks, m = np.array([0.01, 0.45, 0]), np.array([0.035, 0.5, 0.001]), 1000
    line = softmax(np.geomspace(1e-2, 1e6, 2000)[:, None] * (true_risks - risks), axis=1)
    assert use_of_maurer(line @ risks, line @ true_risks, entropy(line, np.ones(3), axis=1), m).max() < 1
    found = tilted(np.log(np.full((1, 1, 3), 1 / 3)), risks[None], true_risks, m)
    assert use_of_maurer(*found[:3], m)[:, :-3].max() > 1  # even without the point masses


@pytest.mark.parametrize(
    ("role", "violations", "bound", "verdict"),
    [
        ("certified", 5, 0.6, "holds"),
        ("certified", 6, 0.6, "violated"),
        ("certified", 0, 1.0, "untested"),
        ("order", 40, 0.6, "measured"),
        ("control", 8, 0.6, "missed"),
        ("control", 12, 0.6, "caught"),
    ],
)
def test_verdicts(role, violations, bound, verdict):
    bounds = np.where(np.arange(100) < violations, 0.4, bound)
    assert Coverage.of("", "", role, 0.05, 0.3, 0.5, bounds).verdict == verdict


def test_the_interval_and_the_constant():
    found = Coverage.of("", "", "certified", 0.05, 0.0, np.arange(2000) / 4000, 0.5)
    assert found.interval == pytest.approx((0, 1 - 0.025 ** (1 / 2000)))
    assert found.constant == pytest.approx(0.95)


def test_nan_never_passes():
    assert Coverage.of("", "", "certified", 0.05, 0.3, 0.5, [math.nan] * 9).verdict == "violated"
    assert Comparison("", "", math.nan, 1).verdict == "violated"
    assert Comparison("", "", math.nan, 1, role="control").verdict == "missed"

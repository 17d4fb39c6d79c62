"""A theorem whose bound is vacuous whatever the draws show makes few of them, and no other bound does."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from stable_priors.bounds.rules import Terms
from stable_priors.bounds.theorems import Theorem4
from stable_priors.certificate import Risk
from stable_priors.evaluation import assessment
from stable_priors.evaluation.assessment import HEADLINE, fewer_draws, risks_under, with_theorems
from stable_priors.pipeline.problem import prepare
from stable_priors.runs.folder import save
from tests.runs.test_runs import SETTINGS, failures
from tests.small import QUICK, blobs, certify

DRAWS = QUICK["risk.draws"]


@pytest.fixture(scope="module")
def spared():
    """A run for which the quick number of draws is the default."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assessment, "effort_for", lambda _: SimpleNamespace(draws=DRAWS))
        return certify(settings=SETTINGS)


@pytest.fixture(scope="module")
def problem(spared):
    return prepare(spared.config, *blobs(), features=spared.features)


def test_only_a_vacuous_theorem_draws_less_and_it_verifies_under_another_default(spared, tmp_path):
    four, five, six = spared.theorems.values()
    assert four.risk.draws < DRAWS / 4 and replace(four, risk=Risk(0.0)).bound > 1
    assert four.risk.mean == pytest.approx(five.risk.mean, abs=0.02)
    assert five.risk == six.risk == spared.certificate.risk and five.risk.draws >= DRAWS
    save(spared, tmp_path, None)
    assert failures(tmp_path) == (0, set())


def test_a_number_of_draws_that_was_asked_for_is_made(spared, problem):
    assert not fewer_draws(problem.task, with_theorems(spared.prior, spared.posterior), 0.05, DRAWS)


def test_a_stored_number_is_trusted_only_if_the_bound_is_vacuous_and_not_the_headlines(spared, problem):
    priors = with_theorems(spared.prior, spared.posterior)
    edited = {name: replace(one, risk=Risk(0.0, 7)) for name, one in spared.theorems.items()}
    assert spared.theorems["theorem5"].bound < 1
    assert fewer_draws(problem.task, priors, 0.05, DRAWS, edited) == {"theorem4": 7}
    assert "theorem4" not in fewer_draws(
        problem.task, priors | {HEADLINE: priors["theorem4"]}, 0.05, DRAWS, edited
    )


def test_an_edited_number_does_not_replay(spared, tmp_path):
    four = spared.theorems["theorem4"]
    edited = replace(four, risk=Risk(four.risk.mean, 10**9))
    save(replace(spared, theorems=spared.theorems | {"theorem4": edited}), tmp_path, None)
    assert failures(tmp_path) == (1, {"risk"})


def test_a_theorem_that_sharpening_could_rescue_keeps_its_draws(spared):
    rule = Theorem4(10**8, 1e-3, -100.0)
    assert rule.bound(0.0, Terms(0.0), math.log(0.05)) > 1
    priors = {HEADLINE: spared.prior, "theorem4": SimpleNamespace(family=None, rule=lambda: rule)}
    assert not fewer_draws(None, priors, 0.05, DRAWS, spared.theorems)


def test_a_bound_that_needs_all_the_draws_does_not_share_the_few(spared, problem):
    priors = dict.fromkeys(("few", "all"), spared.prior)
    risks = risks_under(problem.task, problem.sample, priors, spared.posterior, DRAWS, 0, fewer={"few": 2000})
    assert risks["few"].draws < DRAWS <= risks["all"].draws

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from stable_priors._runtime.weights import flatten
from stable_priors.bounds import radii as shipped
from stable_priors.bounds.radii import BoundedDifferences, OneStepVariance
from stable_priors.checks import Plan, learners, radii, run_checks
from stable_priors.checks.deviations import Deviations
from stable_priors.checks.gradients import top_eigenvalue, unit_gradients
from stable_priors.stability import centres

PLAN = Plan(pipeline_repeats=10)
BOTH = ("linear head", "clipped network")


@pytest.fixture(autouse=True, scope="module")
def shards_trained_once():
    """Most tests break only what is made of these centres. One that breaks their training gets its own."""
    train, trained = learners.Learner.sharded, {}

    def sharded(learner, rows, each=1):
        key = learners.shard_centres, learner.task.apply, learner.population.x.tobytes(), rows.tobytes(), each
        if key not in trained:
            trained[key] = train(learner, rows, each)
        return trained[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learners.Learner, "sharded", sharded)
        yield


def violated(findings):
    return {(f.statement, f.problem.split(",")[0]) for f in findings if f.verdict == "violated"}


def scale(monkeypatch, owner, name, factor):
    honest = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: factor * honest(*arguments))


def test_every_radius_and_moment_holds_and_every_control_is_caught():
    report = run_checks(replace(PLAN, delta=1e-3), ["radii"])
    assert report.failures == []
    verdicts = [finding.verdict for finding in report.findings["radii"]]
    assert (verdicts.count("holds"), verdicts.count("caught")) == (13, 12)


def test_half_the_one_step_radius_fails_the_check(monkeypatch):
    scale(monkeypatch, OneStepVariance, "multiple", 0.5)
    failures = run_checks(PLAN, ["radii"]).failures
    assert violated(failures) == {("one-step radius", name) for name in BOTH}
    assert len(failures) == 4  # by draws and by enumeration


@pytest.mark.parametrize(
    ("moment", "name"), list(zip(("gradient_moment", "network_moment"), BOTH, strict=True))
)
def test_a_moment_that_is_a_tenth_too_small_fails_the_check(monkeypatch, moment, name):
    scale(monkeypatch, centres, moment, 0.9)
    assert violated(run_checks(PLAN, ["radii"]).failures) == {("moment", name)}


def test_a_radius_without_its_variance_term_is_found_out(monkeypatch):
    monkeypatch.setattr(shipped, "relaxed", lambda moment, _: 0 * moment)
    findings = radii._variance_term(PLAN, "head", learners.scattered_head().on_two_points())
    assert violated(findings) == {("one-step radius", "head")}


def test_half_the_bounded_differences_radius_is_found_out(monkeypatch):
    scale(monkeypatch, BoundedDifferences, "multiple", 0.5)
    assert [f.verdict for f in radii._bounded_differences(PLAN) if f.role == "certified"] == ["violated"] * 4


def test_a_sensitivity_that_counts_examples_for_shards_is_found_out(monkeypatch):
    def miscounted(task, sample, descent, at, shards, clip, seed):
        (centre,) = centres.shard_centres(task, sample, descent, at, shards, clip, seed)
        return [replace(centre, sensitivity=2 * clip / sample.size)]

    monkeypatch.setattr(learners, "shard_centres", miscounted)
    assert radii._shards(Plan()).verdict == "violated"


def test_the_enumerated_chance_is_a_binomial_tail():
    m, share = radii.M_OPPOSED, 0.025
    found = (
        Deviations.enumerated(learners.opposed_head().sharded, m).halved().exact("", "", "control", [0.05])
    )
    steps = math.sqrt(m) * (1 + math.sqrt(-2 * math.log(share))) / 2  # of a walk by +1 and -1
    assert (found.stated, found.actual) == pytest.approx((share, 2 * binom.sf((m + steps) / 2, m, 0.5)))


def test_a_centre_that_is_nan_is_outside_its_radius():
    found = Deviations.enumerated(learners.opposed_head().sharded, radii.M_OPPOSED)
    broken = replace(found, distances=found.distances * np.nan)
    assert broken.exact("", "", "certified", [0.05]).verdict == "violated"


@pytest.mark.parametrize("build", [learners.scattered_head, learners.scattered_network])
def test_the_explicit_gradients_give_the_step_that_is_trained(build):
    learner, rows = build(), np.arange(radii.M_TWO_POINTS) % 7
    expected = -learners.REACH * unit_gradients(learner)[rows].mean(0)
    np.testing.assert_allclose(flatten(learner.one_step(rows).displacement), expected, atol=1e-6)


def test_the_gram_matrix_has_the_moments_eigenvalue():
    gradients, rows = np.random.default_rng(0).standard_normal((5, 3)), np.array([0, 0, 0, 2, 4, 4])
    moment = gradients[rows].T @ gradients[rows] / len(rows)
    assert top_eigenvalue(gradients, rows) == pytest.approx(np.linalg.eigvalsh(moment)[-1])

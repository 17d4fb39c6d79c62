import pytest
from scipy.special import ndtr

from stable_priors.bounds import jackknife
from stable_priors.bounds.rules import Jackknife
from stable_priors.checks import Plan, one_release, run_checks, trajectory
from stable_priors.checks.one_release import FOLDS, MARGIN, M
from stable_priors.trajectory import walk
from stable_priors.trajectory.release import release

PLAN = Plan(repeats=20, pipeline_repeats=4)


def verdicts(findings):
    return {finding.statement: finding.verdict for finding in findings}


def without_noise(means, *arguments):
    return release(means, *arguments)._replace(y=means.mean(0))


def understated(*arguments):
    made = release(*arguments)
    return made._replace(leak=0.999 * made.leak)


def test_statements_hold_and_controls_are_caught():
    report = run_checks(PLAN, ["trajectory"])
    assert report.failures == []
    caught = [finding.statement for finding in report.findings["trajectory"] if finding.verdict == "caught"]
    assert caught == ["leak / 3", "clean gradient"]


def test_one_release_gives_the_known_answer():
    leak, honest, control = one_release.check(PLAN)
    expected = M * MARGIN**2 * FOLDS / (2 * (FOLDS - 1))
    assert leak.stated == pytest.approx(expected, rel=0.002)
    for finding, paid, bound in (honest, expected, 0.576), (control, expected / 3, 0.465):
        assert jackknife(ndtr(-MARGIN), 0, M, PLAN.delta, folds=FOLDS, leak=paid) == pytest.approx(
            bound, abs=0.001
        )
        assert finding.bound == pytest.approx(bound, abs=0.005)


@pytest.mark.parametrize(("broken", "statement"), [(understated, "leak"), (without_noise, "jackknife")])
def test_a_broken_release_is_found_out(monkeypatch, broken, statement):
    monkeypatch.setattr(one_release, "release", broken)
    assert verdicts(one_release.check(PLAN))[statement] == "violated"


def test_a_walk_without_noise_is_found_out(monkeypatch):
    monkeypatch.setattr(walk, "release", without_noise)
    assert verdicts(trajectory.random_labels(PLAN))["trajectory, fixed"] == "violated"


def test_a_hundredth_of_the_complexity_is_found_out_at_the_last_weights(monkeypatch):
    honest = Jackknife.complexity
    monkeypatch.setattr(Jackknife, "complexity", lambda *arguments: honest(*arguments) / 100)
    assert verdicts(trajectory.two_clouds(PLAN))["trajectory, fixed"] == "violated"

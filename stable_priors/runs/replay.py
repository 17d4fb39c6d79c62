"""Hold a run's stored risk against the same draws, and against fresh ones."""

import secrets

from stable_priors._util.optional import known
from stable_priors.bounds.kl import monte_carlo
from stable_priors.certificate import Certificate, Risk
from stable_priors.data.sample import Sample
from stable_priors.evaluation.assessment import HEADLINE, risks_by_class, risks_under, with_theorems
from stable_priors.evaluation.effort import effort_for
from stable_priors.models.tasks import Task
from stable_priors.pipeline.result import Result
from stable_priors.priors.prior import Prior
from stable_priors.runs.verdict import Finding

FALSE_ALARM = 1e-6  # of the test with fresh draws
REPLAY_TOLERANCE = 1e-4  # of the mean loss: another device may flip a few borderline predictions


def risk_finding(
    task: Task, sample: Sample, prior: Prior, result: Result, derived: dict[str, Certificate]
) -> Finding:
    stored = {HEADLINE: result.certificate, **result.theorems}
    for name, one in derived.items():
        claimed = _measured(stored[name]) if name in stored else {}
        for mean, replayed in _measured(one).items():
            found = claimed.get(mean)
            if (
                not found
                or found.draws != replayed.draws
                or abs(found.mean - replayed.mean) > REPLAY_TOLERANCE
            ):
                return Finding("risk", False, f"{name}: stored {found}, but the replay gives {replayed}")
    if derived[HEADLINE].risk.draws is None:
        return Finding("risk", True, f"recomputed on every example as {derived[HEADLINE].risk.mean:.6g}")
    # A replay cannot tell whether the posterior was fitted to its own draws. Unpredictable ones can.
    draws = max(known(result.config.risk.draws), effort_for(task).draws // 10)  # the folder's may be few
    priors = with_theorems(prior, result.posterior) if result.config.is_plain else {HEADLINE: prior}
    how = result.posterior, draws, secrets.randbits(32), result._predictor
    fresh = risks_under(task, sample, priors, *how)
    if classes := result.certificate.per_class:
        stored |= {f"class {at}": one for at, one in enumerate(classes)}
        fresh |= {f"class {at}": one.risk for at, one in enumerate(risks_by_class(task, sample, prior, *how))}
    for name, risk in fresh.items():
        if _lower_limit(risk, FALSE_ALARM / len(fresh)) > stored[name].risk_bound:
            return Finding("risk", False, f"{name}: stored {stored[name].risk}, but fresh draws give {risk}")
    return Finding(
        "risk",
        True,
        f"replayed as {derived[HEADLINE].risk.mean:.6g}; fresh draws give {fresh[HEADLINE].mean:.6g}",
    )


def _measured(certificate: Certificate) -> dict[str, Risk]:
    classes = {f"class {at}": one.risk for at, one in enumerate(certificate.classes)}
    return {"risk": certificate.risk, **certificate.means, **classes}


def _lower_limit(risk: Risk, false_alarm: float) -> float:
    return 1 - monte_carlo(1 - risk.mean, risk.draws or 1, false_alarm)

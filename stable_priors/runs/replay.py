"""Hold a run's stored risk against the same draws, and against fresh ones."""

import secrets
from dataclasses import replace
from statistics import fmean

from stable_priors._util.optional import known
from stable_priors.bounds.kl import monte_carlo
from stable_priors.certificate import Certificate, Risk
from stable_priors.data.sample import Sample
from stable_priors.evaluation.assessment import (
    HEADLINE,
    fewer_draws,
    risks_by_class,
    risks_under,
    with_theorems,
)
from stable_priors.evaluation.effort import effort_for
from stable_priors.models.tasks import Task
from stable_priors.pipeline.result import Result
from stable_priors.priors.prior import Prior
from stable_priors.runs.verdict import Finding

FALSE_ALARM = 1e-6  # of the test with fresh draws
REPLAY_TOLERANCE = 1e-4  # of the mean loss: another device may flip a few borderline predictions
BOUND_TOLERANCE = 0.01  # relative, for what those flips add to a bound, which may itself be tiny
# Weights on a grid can tie two classes exactly, and rounding decides each tie.
TIE_TOLERANCE = 0.1  # of the gap between a stored mean and its upper limit
_FLIPS = 3  # predictions that another device may change in an exact risk
_CONFIRMING = 64  # repeats of the stored measurement, so that their own gap is a fifth of that one


def risk_finding(
    task: Task, sample: Sample, prior: Prior, result: Result, derived: dict[str, Certificate]
) -> tuple[Finding, Certificate | None]:
    """Return the finding and, unless it is refuted, the derived headline with risks that hold here."""
    stored, replayed = _claims({HEADLINE: result.certificate, **result.theorems}), _claims(derived)
    for name, one in replayed.items():
        if name not in stored or not _replays(stored[name], one):
            found = _measured(stored[name]) if name in stored else None
            detail = f"{name}: stored {found}, but the replay gives {_measured(one)}"
            return Finding("risk", False, detail), None
    priors = with_theorems(prior, result.posterior) if result.config.is_plain else {HEADLINE: prior}
    draws = result.config.risk.draws or 1
    fewer = fewer_draws(task, priors, result.config.delta, draws, result.theorems)

    def redrawn(draws: int, seed: int) -> dict[str, Certificate]:
        how = result.posterior, draws, seed, result._predictor
        risks = risks_under(task, sample, priors, *how, fewer)
        classes = risks_by_class(task, sample, prior, *how) if derived[HEADLINE].classes else ()
        made = {name: replace(one, risk=risks[name]) for name, one in derived.items()}
        return _claims(made | {HEADLINE: replace(made[HEADLINE], classes=classes)})

    # A replay cannot tell whether the posterior was fitted to its own draws. Unpredictable ones can.
    seed, false_alarm = secrets.randbits(31), FALSE_ALARM / len(stored)
    fresh = redrawn(max(draws, effort_for(task).draws // 10), seed)  # the folder's may be few
    refuted = {name: one.risk for name, one in fresh.items() if _refutes(one, stored[name], false_alarm)}
    # A stored mean that ties may have lowered stands only if fresh draws confirm its limit. They are made
    # in repeats, since a grid caps the draws of one measurement.
    doubted = [name for name, one in replayed.items() if one.risk.draws and exceeds(one, stored[name])]
    repeats = [redrawn(draws, seed + 1 + at) for at in range(_CONFIRMING)] if doubted else []
    for name in doubted:
        mean, made = fmean(one[name].risk.mean for one in repeats), known(replayed[name].risk.draws)
        if monte_carlo(mean, _CONFIRMING * made, false_alarm) > stored[name].risk_bound:
            refuted[name] = Risk(mean, _CONFIRMING * made)
    for name, risk in refuted.items():
        detail = f"{name}: stored {stored[name].risk}, but fresh draws give {risk}"
        return Finding("risk", False, detail), None
    again, supported = derived[HEADLINE].risk, _higher(fresh[HEADLINE], derived[HEADLINE])
    for name, one in _claims({HEADLINE: supported}).items():
        if not one.risk.draws and exceeds(one, stored[name]):
            detail = f"{name}: stored {stored[name].risk.mean:.6g}, but it is {one.risk.mean:.6g} here"
            return Finding("risk", False, detail, is_near=True), supported
    detail = (
        f"replayed as {again.mean:.6g}; fresh draws give {fresh[HEADLINE].risk.mean:.6g}"
        if again.draws
        else f"recomputed on every example as {again.mean:.6g}"
    )
    return Finding("risk", True, detail), supported


def _higher(fresh: Certificate, replayed: Certificate) -> Certificate:
    """Keep each replayed risk that is above the fresh one, so that verifying again and again gains little.

    It has no more draws than the fresh one, so its limit is higher too.
    """
    pairs = zip(fresh.classes, replayed.classes, strict=True)
    classes = tuple(max(pair, key=lambda one: one.risk.mean) for pair in pairs)
    return replace(fresh, risk=max(fresh.risk, replayed.risk, key=lambda risk: risk.mean), classes=classes)


def _claims(certificates: dict[str, Certificate]) -> dict[str, Certificate]:
    return certificates | {f"class {at}": one for at, one in enumerate(certificates[HEADLINE].per_class)}


def _measured(certificate: Certificate) -> dict[str, Risk]:
    return {"risk": certificate.risk} | {f"mean {name}": one for name, one in certificate.means.items()}


def _replays(stored: Certificate, replayed: Certificate) -> bool:
    found, ties = _measured(stored), TIE_TOLERANCE * (replayed.risk_bound - replayed.risk.mean)
    ties = ties if replayed.risk.draws else _flipped(replayed)
    return all(
        name in found
        and found[name].draws == one.draws
        and abs(found[name].mean - one.mean) <= max(REPLAY_TOLERANCE, ties if name == "risk" else 0)
        for name, one in _measured(replayed).items()
    )


def _flipped(certificate: Certificate) -> float:
    """How far an exact risk may move on another device."""
    return max((_FLIPS + 0.5) / max(certificate.rule.m, 1), REPLAY_TOLERANCE)


def exceeds(found: Certificate, stored: Certificate) -> bool:
    """Whether the risk that was found is above the stored one by more than rounding may excuse."""
    excused = (1 + BOUND_TOLERANCE) * replace(found, risk=stored.risk).bound
    return found.risk.mean > stored.risk.mean + REPLAY_TOLERANCE or found.bound > excused


def _refutes(fresh: Certificate, stored: Certificate, false_alarm: float) -> bool:
    if fresh.risk.draws is None:
        return fresh.risk.mean > stored.risk.mean + _flipped(fresh)
    return 1 - monte_carlo(1 - fresh.risk.mean, fresh.risk.draws, false_alarm) > stored.risk_bound

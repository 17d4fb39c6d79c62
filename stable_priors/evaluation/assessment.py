"""`assess`: the one place that makes a certificate. Certifying and verifying both go through here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import chex
import jax
import numpy as np

from stable_priors._runtime.checksums import checksum, is_tracing
from stable_priors._runtime.keys import stream
from stable_priors._runtime.memory import make_room_for_programs
from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.shapes import checking
from stable_priors._util.extensions import is_ours
from stable_priors.bounds.kl import invert
from stable_priors.bounds.numerics import Real, check_count
from stable_priors.bounds.rules import Rule, Terms
from stable_priors.bounds.theorems import Theorem4
from stable_priors.certificate import IID, Budget, Certificate, Premise, Risk
from stable_priors.certificate.certificate import ClassRisk
from stable_priors.certificate.ledger import share_of
from stable_priors.certificate.premises import GROUPS, own_premise
from stable_priors.data.sample import Sample
from stable_priors.distributions.protocols import Fitted, Posterior
from stable_priors.distributions.table import THEOREM_FAMILIES
from stable_priors.evaluation.classes import class_risks, require_per_class
from stable_priors.evaluation.effort import effort_for
from stable_priors.evaluation.predictors import RANDOM, Predictor
from stable_priors.evaluation.risk import Measurement, monte_carlo_risk, rounded
from stable_priors.hosts import differs_from_first_host, require_same_model
from stable_priors.models.tasks import Task
from stable_priors.priors.prior import Prior

HEADLINE = "headline"

_VACUOUS_DRAWS = 4096  # their Monte Carlo term is a few hundredths, in a bound that is above 1

_UNSEALED = Premise(
    "unsealed-prior", "measured", "the prior's grounds hold, though no constructor made it for this sample"
)
_UNSEALED_TASK = Premise(
    "unsealed-task",
    "measured",
    "the task's code and initial weights have not seen the sample, though they were edited",
)
_OTHER_HOST = Premise(
    "other-host", "measured", "this host's weights have the risk of the first host's, though they differ"
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Estimate:
    """What `assess` returns under `jit` or `vmap`: the same draws and rule in float32, with no seal checked.

    Attributes:
        bound: The rule's value, which is no certificate.
        empirical_risk: The mean loss of the draws.
        kl: KL(Q || P), summed over any folds.
    """

    bound: Real
    empirical_risk: Real
    kl: Real

    grade: ClassVar[str] = "estimate"


@off_mesh
def assess(
    task: Task,
    sample: Sample,
    prior: Prior,
    posterior: Fitted,
    *,
    delta: float = 0.05,
    draws: int | None = None,
    seed: Any = 0,
    searched: int = 1,
    per_class: bool = False,
) -> Any:
    """Bound the true risk of the predictor that draws fresh weights from a posterior for each input.

    It draws the risk itself, from a stream that no other stage uses, and computes KL in float64.

    Args:
        task: The model and its loss.
        sample: The sample that the prior was made for.
        prior: From a constructor in `sp.priors`, or from a trainer's `finish`.
        posterior: From `finish`, or any `sp.Gaussian` over displacements.
        delta: The probability that the bound is allowed to be wrong.
        draws: Of Monte Carlo; by default as many as `certify` makes.
        seed: Fixes the draws.
        searched: How many priors, tasks or calls of this function you could have picked this one from.
        per_class: Whether to bound each class's risk too, as the certificate's `per_class`.

    Returns:
        A `Certificate`. Under `jit` or `vmap` it is an `Estimate`, so call it outside them for the real one.
    """
    require_matching(task, sample, prior)
    if draws is None:
        draws = effort_for(task).draws
    check_count(1, draws=draws, searched=searched)
    budget, prior = Budget(delta, searched), prior.closed()
    if is_tracing((task, sample, prior, posterior, seed)):
        if per_class:
            raise ValueError("per_class counts the classes on the host, so ask for it outside jit and vmap")
        return _estimate(task, sample, prior, posterior, budget, draws, seed)
    priors = {HEADLINE: prior}
    return certificates(task, sample, priors, posterior, budget, draws, seed, per_class=per_class)[HEADLINE]


def require_matching(task: Task, sample: Sample, prior: Prior) -> None:
    """Refuse a task, a sample and a prior whose shapes do not go together."""
    if not isinstance(prior, Prior):
        raise ValueError(f"prior must come from a constructor in sp.priors, got {prior!r:.80}")
    task.require_fits(sample)
    stacked = jax.tree.map(lambda w: np.broadcast_to(0, (len(prior.fold_sizes), *w.shape)), task.initial)
    with checking("the prior's centres"):
        chex.assert_trees_all_equal_shapes(prior.centres, stacked)
    if prior.m > sample.size or (prior.grounds.rows is None and prior.m != sample.size):
        raise ValueError(f"the prior counts {prior.m} examples, and this sample has {sample.size}")


def with_theorems(prior: Prior, fitted: Fitted) -> dict[str, Prior]:
    """The headline's prior and, around a stable centre, the prior that each of Theorems 4 to 6 takes."""
    is_stable = prior.radius is not None and is_ours(prior.grounds)
    theorems = {name: prior.for_theorem(name) for name in THEOREM_FAMILIES} if is_stable else {}
    return {HEADLINE: prior} | {name: one for name, one in theorems.items() if one.accepts(fitted)}


def fewer_draws(
    task: Task,
    priors: Mapping[str, Prior],
    delta: float,
    draws: int,
    stored: Mapping[str, Certificate] | None = None,
) -> dict[str, int]:
    """Cut the default number of draws for each theorem whose bound is vacuous whatever they show.

    Such a bound is true with any number, so a `stored` certificate's own number may be replayed on trust.
    """
    vacuous = [
        name
        for name, prior in priors.items()
        if prior.family != priors[HEADLINE].family and _is_always_vacuous(prior.rule(), delta)
    ]
    if stored is not None:
        return {name: min(stored[name].risk.draws or draws, draws) for name in vacuous if name in stored}
    return dict.fromkeys(vacuous, min(_VACUOUS_DRAWS, draws)) if draws == effort_for(task).draws else {}


def _is_always_vacuous(rule: Rule, delta: float) -> bool:
    """Whether the bound is at least 1 with no risk, no KL and all of delta, even if it is sharpened."""
    sharpest = replace(rule, sharpened=True) if isinstance(rule, Theorem4) else rule
    return bool(sharpest.bound(0.0, Terms(0.0), math.log(delta)) >= 1)


def certificates(
    task: Task,
    sample: Sample,
    priors: Mapping[str, Prior],
    fitted: Fitted,
    budget: Budget,
    draws: int,
    seed: int,
    stated: Sequence[Premise] = (),
    predictor: Predictor = RANDOM,
    per_class: bool = False,
    stored: Mapping[str, Certificate] | None = None,
) -> dict[str, Certificate]:
    """Certify one predictor under each of these priors. Each has its own ledger, and holds on its own.

    To replay a run, give its `stored` theorems.
    """
    make_room_for_programs()
    require_same_model(lambda: jax.jit(_loss_of_row).lower(task, sample.take(0)).as_text())
    for prior in priors.values():
        prior.require_proper()
        prior.family.require_suited(task, sample)
        require_covered(task, sample, prior, fitted, predictor, per_class)
    fewer = fewer_draws(task, priors, budget.delta, draws, stored)
    risks = risks_under(task, sample, priors, fitted, draws, seed, predictor, fewer)
    budget, imprint, made = budget.shared(1 + task.classes * per_class), checksum(sample), {}
    for name, prior in priors.items():
        posterior, counted = prior.posterior(fitted), prior.grounds.counted(sample)
        rule = predictor.rule(task, prior, fitted)
        measured = dict(_statistics(task, sample, prior, posterior, draws, seed))
        if beyond := [key for key, one in measured.items() if one.mean > 1]:
            raise ValueError(f"the statistic {beyond[0]!r} must stay in [0, 1], and was above 1")
        means = {key: rounded(one) for key, one in measured.items()}
        ledger = budget.ledger(rule, prior.candidates * predictor.price(task), not risks[name].draws)
        found = _premises(task, sample, prior, fitted, ledger.candidates, prior.is_sealed_with(imprint))
        premises = _first_of_each(IID, *stated, *found, *predictor.premises)
        classes = risks_by_class(task, sample, prior, fitted, draws, seed, predictor) if per_class else ()
        terms, baseline = predictor.terms(prior, fitted), task.baseline(counted)
        made[name] = Certificate(rule, terms, risks[name], ledger, premises, baseline, means, classes)
    return made


def _loss_of_row(task: Task, row: Sample) -> jax.Array:
    return task.certified_loss(task.apply(task.initial, row.x), row.y)


def require_covered(
    task: Task, sample: Sample, prior: Prior, fitted: Fitted, predictor: Predictor, per_class: bool
) -> None:
    """Refuse a predictor, or bounds for each class, that the prior's rule does not cover."""
    predictor.require_suited(task, prior, fitted)
    if per_class:
        require_per_class(task, sample, prior)


def risks_under(
    task: Task,
    sample: Sample,
    priors: Mapping[str, Prior],
    fitted: Fitted,
    draws: int,
    seed: int,
    predictor: Predictor = RANDOM,
    fewer: Mapping[str, int] | None = None,
) -> dict[str, Risk]:
    """Score what each prior makes of a finished posterior, by `draws` draws unless it is named in `fewer`.

    Those that take the same posterior share its draws, if these are enough.
    """
    scored: list[tuple[Posterior, Any, int, Risk]] = []
    risks = {}
    for name, prior in priors.items():
        require_fits(task, prior, fitted)
        judge, posterior = predictor.scored(task, prior, fitted)
        wanted = (fewer or {}).get(name, draws)
        same = [
            risk
            for other, grounds, asked, risk in scored
            if other is posterior and grounds is prior.grounds and asked >= wanted
        ]
        risks[name] = same[0] if same else rounded(_risk(judge, sample, prior, posterior, wanted, seed))
        scored.append((posterior, prior.grounds, wanted, risks[name]))
    return risks


def risks_by_class(
    task: Task, sample: Sample, prior: Prior, fitted: Fitted, draws: int, seed: int, predictor: Predictor
) -> tuple[ClassRisk, ...]:
    judge, posterior = predictor.scored(task, prior, fitted)
    return class_risks(judge, prior.grounds.counted(sample), posterior, draws, stream(seed, "class risks"))


def require_fits(task: Task, prior: Prior, fitted: Fitted) -> None:
    if prior.accepts(fitted) and not prior.family.fits(fitted, task.initial, prior.location):
        raise ValueError("the posterior's shapes are not those of the task's weights")


def _risk(
    task: Task, sample: Sample, prior: Prior, posterior: Posterior, draws: int, seed: Any
) -> Measurement:
    key, grounds = stream(seed, posterior.stream), prior.grounds
    return monte_carlo_risk(task, grounds.counted(sample), posterior, draws, key, grounds.folds())


def _statistics(
    task: Task, sample: Sample, prior: Prior, posterior: Posterior, draws: int, seed: Any
) -> Iterator[tuple[str, Measurement]]:
    for name, statistic in prior.rule().statistics.items():
        key, grounds = stream(seed, f"statistic {name}"), prior.grounds
        fresh = replace(statistic)  # so that it is compiled from its code as that is now
        yield (
            name,
            monte_carlo_risk(task, grounds.counted(sample), posterior, draws, key, grounds.folds(), fresh),
        )


def _premises(
    task: Task, sample: Sample, prior: Prior, fitted: Fitted, paid: int, is_sealed: bool
) -> Iterator[Premise]:
    if sample.rows is not sample:
        yield GROUPS
    if task.classes:
        yield Premise("classes", "stated", f"the {task.classes} classes are part of the problem's statement")
    yield Premise(
        "candidates", "stated", f"the prior is one of at most {paid:,} that were fixed without the sample"
    )
    yield from task.premises
    if task.breach().any():
        yield _UNSEALED_TASK
    if differs_from_first_host((task.initial, prior.centres, prior.widths, prior.sigma, fitted.arrays())):
        yield _OTHER_HOST
    yield from prior.grounds.premises
    if is_ours(prior.grounds) and not is_sealed:
        yield _UNSEALED
    rule = prior.rule()
    parts = {
        "grounds": prior.grounds,
        "family": prior.family,
        "rule": rule,
        "posterior": getattr(fitted, "family", fitted),
    }
    yield from (own_premise(role, part) for role, part in parts.items() if not is_ours(part))


def _first_of_each(*premises: Premise) -> tuple[Premise, ...]:
    by_id: dict[str, Premise] = {}
    for premise in premises:
        by_id.setdefault(premise.id, premise)
    return tuple(by_id.values())


def _estimate(
    task: Task, sample: Sample, prior: Prior, fitted: Fitted, budget: Budget, draws: int, seed: Any
) -> Estimate:
    require_fits(task, prior, fitted)
    sample, posterior = jax.device_put(sample), prior.posterior(fitted)
    rule = prior.rule(posterior)
    ledger = budget.ledger(rule, prior.candidates, is_exact=posterior.is_fixed)

    def limit(measured: Measurement, name: str | None = None) -> Real:
        mean, made = measured
        return (
            invert(mean, -np.log(ledger.share(share_of(name)) / ledger.runs).item() / made) if made else mean
        )

    risk = _risk(task, sample, prior, posterior, draws, seed)
    means = {name: limit(one, name) for name, one in _statistics(task, sample, prior, posterior, draws, seed)}
    terms = replace(prior.terms(posterior, smooth=True), means=means)
    return Estimate(rule.bound(limit(risk), terms, ledger.log_delta(rule.events)), risk.mean, terms.kl)

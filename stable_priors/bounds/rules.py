"""Rules: each turns a risk, a KL divergence and a confidence into a bound on the true risk."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from pydantic import InstanceOf

from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.kl import catoni_rate, invert, relaxed
from stable_priors.bounds.numerics import Real, check_count, namespace, round_up
from stable_priors.bounds.radii import Radius

FOLD_MIXTURE = (
    "a fold mixture has a posterior for each fold, so it certifies no fixed or mean predictor, and no single "
    "class; cross-fit does"
)


@dataclass(frozen=True)
class Terms:
    """What a rule needs to know about the posterior Q.

    Attributes:
        kl: KL(Q || P), or its sum over the folds.
        distance: From Q's mean to a stable prior's centre, in prior standard deviations.
        means: An upper limit on the sample's mean of each of the rule's `statistics`.
    """

    kl: Real
    distance: Real = 0.0
    means: dict[str, Real] = field(default_factory=dict)

    @property
    def xp(self) -> Any:
        """`jax.numpy` in training, and `numpy` when certifying."""
        return namespace(self.kl)


@dataclass(frozen=True, eq=False)
class Statistic:
    """A mean over the sample that a rule needs beside the risk. It gets its own draws and share of delta.

    Attributes:
        of: `of(losses, outputs, y)` gives one example's value in [0, 1], in JAX. The first two arguments
            have a leading axis of independent draws. For a lower limit, measure one minus the value.
        draws: How many draws one value needs.
    """

    of: Callable[[Any, Any, Any], Any]
    draws: int = 1


class Rule(ABC):
    """A statement that holds for every posterior with probability 1 - exp(log_delta)."""

    name: Any
    m: int

    @property
    def events(self) -> tuple[str, ...]:
        """The events that the statement needs. They share its delta equally."""
        return ("pac_bayes",)

    @property
    def statistics(self) -> dict[str, Statistic]:
        """The means in [0, 1] that must be measured beside the risk, by name."""
        return {}

    @abstractmethod
    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        """Bound the true risk, given an upper bound on the empirical risk."""

    def penalty(self, risk: Real, terms: Terms, log_delta: float) -> Real | None:
        """What to add to the empirical risk so that descent lowers the bound, or None to use the bound."""
        return None

    def cost(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        penalty = self.penalty(risk, terms, log_delta)
        return self.bound(risk, terms, log_delta) - risk if penalty is None else penalty

    def score(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        """The bound as training sees it, by which priors are ranked."""
        return self.bound(risk, terms, log_delta)

    def for_draw(self, spread: float) -> "Rule":
        """The rule for one draw h from a Gaussian Q, which takes ln(Q(h) / P(h)) as its `kl`.

        `spread` is Q's largest standard deviation, in units of the prior's.
        """
        raise self._refusal("one fixed draw")

    def for_copies(self, copies: int) -> "Rule":
        """The rule for a margin bound, with the prior copied this many times."""
        raise self._refusal("the mean predictor")

    def for_class(self, m: int) -> "Rule":
        """The rule for the risk within one class, which has m of the examples."""
        raise self._refusal("each class")

    def _refusal(self, wanted: str) -> NotApplicable:
        return NotApplicable(f"the rule {self.name} bounds a random predictor's whole risk, and not {wanted}")

    def described(self) -> dict[str, Any]:
        """The rule as plain data, for a run folder."""
        return asdict(self)  # type: ignore[call-overload]


class DerivedRule(Rule):
    """A rule that rests on the one that the prior has earned, with the same examples and events."""

    earned: Rule

    @property
    def m(self) -> int:  # type: ignore[override]
        return self.earned.m

    @property
    def events(self) -> tuple[str, ...]:
        return self.earned.events


class KlRule(Rule):
    """A rule of the form L <= kinv(risk, complexity / m)."""

    @abstractmethod
    def complexity(self, terms: Terms, log_delta: float) -> Real: ...

    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return invert(risk, round_up(self.complexity(terms, log_delta) / max(self.m, 1)))

    def score(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return relaxed(risk, round_up(self.complexity(terms, log_delta) / max(self.m, 1)))

    def penalty(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        budget = self.complexity(terms, log_delta) / self.m
        return budget / catoni_rate(risk, budget)

    def for_draw(self, spread: float) -> Rule:
        return self._of_one_posterior()

    def for_copies(self, copies: int) -> Rule:
        return self._of_one_posterior()

    def for_class(self, m: int) -> Rule:
        return OneClass(self._of_one_posterior(), m)

    def _of_one_posterior(self) -> "KlRule":
        return self


class GapRule(Rule):
    """A rule of the form L <= risk + gap, not capped at 1."""

    @abstractmethod
    def gap_terms(self, kl: Real, log_delta: Real) -> dict[str, Real]:
        """The gap with explicit constants, as named terms that add up to it."""

    def printed_terms(self, kl: Real, log_delta: float) -> dict[str, Real]:
        """The paper's O(.) expression, if any, with unit constants. Its grade is `order`: it is no bound."""
        return {}

    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return round_up(risk + self.penalty(risk, terms, log_delta))

    def penalty(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        return sum(self.gap_terms(terms.kl, log_delta).values())


@dataclass(frozen=True)
class Unseen(KlRule):
    """One prior for each fold, built without that fold. A single fold is Maurer's bound.

    complexity = sum_k [KL(Q || P_k) + ln(2 sqrt(m_k) / delta)]

    Each fold may have its own posterior.
    """

    fold_sizes: tuple[int, ...]
    name: Literal["unseen"] = "unseen"

    @property
    def m(self) -> int:  # type: ignore[override]
        return sum(self.fold_sizes)

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        return terms.kl + math.fsum(_confidence_cost(size, log_delta) for size in self.fold_sizes)

    def _of_one_posterior(self) -> KlRule:
        if self.fold_sizes[1:]:
            raise NotApplicable(FOLD_MIXTURE)
        return self


@dataclass(frozen=True)
class CrossFitted(KlRule):
    """One prior for each of F folds, built without that fold, and one posterior for them all.

    complexity = sum_k KL(Q || P_k) + ln(2 sqrt(m)) + F ln(1 / delta)
    """

    fold_sizes: tuple[int, ...]
    name: Literal["cross-fit"] = "cross-fit"

    @property
    def m(self) -> int:  # type: ignore[override]
        return sum(self.fold_sizes)

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        return terms.kl + _confidence_cost(self.m, len(self.fold_sizes) * log_delta)


def fold_by_fold(rule: Rule) -> Rule:
    """Loosen the cross-fit rule to `Unseen`, which the same grounds earn. Any other rule stays as it is."""
    return Unseen(rule.fold_sizes) if isinstance(rule, CrossFitted) else rule


@dataclass(frozen=True)
class Jackknife(KlRule):
    """A prior that sees the sample only through one random release, which pays for what it leaks.

    complexity = KL + leak + ln(2 sqrt(m)) + ln(mixed) + F ln(1 / (mixed delta))

    Attributes:
        m: The number of examples.
        folds: F, the number of folds.
        leak: The sum over the folds of the log ratio of the release's density to its density without that
            fold. One that is not finite counts as infinite, and a negative one as 0.
        mixed: The factor of the ledger's candidates that shape only the prior, and not the release. The
            ledger must have divided delta by it, since F - 1 of those F charges are given back.
    """

    m: int
    folds: int
    leak: Real
    mixed: int = 1
    name: Literal["jackknife"] = "jackknife"

    def __post_init__(self) -> None:
        check_count(1, folds=self.folds, mixed=self.mixed)

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        mixture = math.log(self.mixed)
        # A delta of 1 / mixed or more cannot have been divided by mixed, so nothing is given back.
        log_release = log_delta + mixture if log_delta + mixture < 0 else log_delta
        return terms.kl + _charged(self.leak) + (_confidence_cost(self.m, self.folds * log_release) + mixture)

    def described(self) -> dict[str, Any]:
        return super().described() | {"leak": _charged(self.leak)}


@dataclass(frozen=True)
class StableCentre(KlRule):
    """A Gaussian prior whose centre lies within r standard deviations of one that ignores S.

    complexity = KL + d r + r^2 / 2 + ln(2 sqrt(m) / share)
    """

    m: int
    sensitivity: Real  # in prior standard deviations
    radius: InstanceOf[Radius]
    name: Literal["stable-centre"] = "stable-centre"

    @property
    def events(self) -> tuple[str, ...]:
        return ("pac_bayes", *self.radius.events)

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        log_share = log_delta - math.log(len(self.events))
        r = self.sensitivity * self.radius.multiple(log_share)
        return terms.kl + r * (terms.distance + r / 2) + _confidence_cost(self.m, log_share)

    def for_draw(self, spread: float) -> Rule:
        return StableDraw(self.m, self.sensitivity, self.radius, spread=spread)

    def for_copies(self, copies: int) -> Rule:
        return replace(self, sensitivity=round_up(self.sensitivity * math.sqrt(copies)))


@dataclass(frozen=True)
class StableDraw(StableCentre):
    """The same for one draw, which may stray towards the centre's own error.

    d grows by spread sqrt(2 ln(1 / share)).
    """

    name: Literal["stable-draw"] = "stable-draw"  # type: ignore[assignment]
    spread: Real = field(kw_only=True)

    @property
    def events(self) -> tuple[str, ...]:
        return (*super().events, "draw")

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        stray = self.spread * math.sqrt(2 * (math.log(len(self.events)) - log_delta))
        return super().complexity(replace(terms, distance=terms.distance + stray), log_delta)


@dataclass(frozen=True)
class MaxDivergence(KlRule):
    """Any prior with D_inf sensitivity epsilon. With K = m epsilon^2 / 8:

    complexity = KL + K + 2 sqrt(K (KL + ln(2 (2m + 1) / delta))) + ln(4 sqrt(m) / delta)
    """

    m: int
    epsilon: Real
    name: Literal["max-divergence"] = "max-divergence"

    @property
    def events(self) -> tuple[str, ...]:
        return ("pac_bayes", "prior_ratio")

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        log_share = log_delta - math.log(2)
        root_k = self.epsilon * math.sqrt(self.m / 8)
        tail = namespace(terms.kl).sqrt(terms.kl + math.log(2 * self.m + 1) - log_share)
        return terms.kl + root_k * (root_k + 2 * tail) + _confidence_cost(self.m, log_share)

    def for_copies(self, copies: int) -> Rule:
        return replace(self, epsilon=round_up(self.epsilon * copies))


@dataclass(frozen=True)
class OneClass(KlRule):
    """The risk within a class that has m of the examples. It has the whole sample's complexity."""

    earned: KlRule
    m: int
    name: Literal["one-class"] = "one-class"

    @property
    def events(self) -> tuple[str, ...]:
        return self.earned.events

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        return self.earned.complexity(terms, log_delta)


def _charged(leak: Real) -> Real:
    """The leak that is paid for. Unless it is traced it is a float, so that a certificate is in float64."""
    try:
        return max(float(leak), 0.0) if math.isfinite(leak) else math.inf
    except TypeError:
        xp = namespace(leak)
        return xp.where(xp.isfinite(leak), xp.maximum(leak, 0), math.inf)


def _confidence_cost(m: int, log_delta: float) -> float:
    return math.log(2 * math.sqrt(m)) - log_delta

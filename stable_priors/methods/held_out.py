"""Bounds on any predictor, from how often it errs, or differs from a certified one, on rows that are new."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stable_priors._util.numbers import rounded_up
from stable_priors.bounds.binomial import HoldOut
from stable_priors.bounds.numerics import check_count, round_up
from stable_priors.bounds.rules import Terms
from stable_priors.certificate import IID, Budget, Certificate, Grade, Premise, Risk
from stable_priors.certificate.certificate import why_useless
from stable_priors.certificate.premises import GROUPS, grade_of

_ROW_BY_ROW = Premise(
    "row-by-row", "stated", "the predictor labels each row on its own, with fresh randomness if it has any"
)


def bound_rate(
    marks: NDArray[np.bool_],
    delta: float,
    searched: int = 1,
    groups: NDArray[np.intp] | None = None,
    stated: Sequence[Premise] = (),
) -> Certificate:
    """Bound the chance that a new row is marked. With groups, that is a random row of a new group."""
    check_count(1, searched=searched)
    losses = marks if groups is None else np.bincount(groups, marks) / np.bincount(groups)
    rule, mean = HoldOut(len(losses), zero_one=groups is None), float(np.mean(losses, dtype=np.float64))
    unseen = Premise(
        "held-out",
        "stated",
        f"the predictor is one of at most {searched:,} that were fixed without the rows that score it, and "
        "the number of those rows was fixed in advance",
    )
    premises = IID, *[GROUPS] * (groups is not None), *stated, unseen, _ROW_BY_ROW
    return bound_mean(rule, mean, Budget(delta, searched), premises)


def bound_mean(rule: HoldOut, mean: float, budget: Budget, premises: tuple[Premise, ...]) -> Certificate:
    """Bound one predictor's risk from its mean loss on examples that it has not seen."""
    risk = Risk(mean) if rule.zero_one else Risk.exact(mean)
    return Certificate(rule, Terms(0.0), risk, budget.ledger(rule, 1, is_exact=True), premises)


@dataclass(frozen=True, repr=False)
class Transfer:
    """With probability 1 - delta, a predictor's error rate is at most `bound`, if the premises hold.

        L(f) <= L(h) + Pr(f(x) != h(x))

    Attributes:
        certified: The certificate of the run's own predictor h.
        disagreement: The bound on the last term. Its `risk.mean` is the part of the fresh rows that differ.
    """

    certified: Certificate
    disagreement: Certificate

    def __post_init__(self) -> None:
        if self.delta >= 1:
            raise ValueError(f"delta and the run's own add up to {self.delta:g}, and must stay below 1")

    @property
    def bound(self) -> float:
        """The upper bound on the true error rate."""
        return min(round_up(self.certified.bound + self.disagreement.bound), 1.0)

    @property
    def delta(self) -> float:
        """The run's delta and the disagreement's together."""
        return self.certified.delta + self.disagreement.delta

    @property
    def premises(self) -> tuple[Premise, ...]:
        return tuple(dict.fromkeys(self.certified.premises + self.disagreement.premises))

    @property
    def grade(self) -> Grade:
        return grade_of(self.premises)

    @property
    def useless(self) -> str | None:
        """Why the bound, though true, says nothing of use; or None if it says something."""
        return why_useless(self.bound, self.certified.baseline)

    def __repr__(self) -> str:
        return f"Transfer(bound={rounded_up(self.bound)}, delta={self.delta:g}, grade={self.grade!r})"

"""The confidence ledger: how one total delta is spent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from stable_priors.bounds.numerics import check_count, check_probability
from stable_priors.bounds.rules import Rule

MONTE_CARLO = "monte_carlo"


@dataclass(frozen=True)
class Ledger:
    """Named shares of `delta`.

    Each of a rule's shares is a union over `candidates` priors. Monte Carlo's is a union over the `runs`
    from which this one might have been picked by its result.
    """

    delta: float
    shares: dict[str, float]
    candidates: int = 1
    runs: int = 1

    def __post_init__(self) -> None:
        check_probability(delta=self.delta, **self.shares)
        check_count(1, candidates=self.candidates, runs=self.runs)
        if math.fsum(self.shares.values()) > self.delta:
            raise ValueError(f"the ledger's shares {self.shares} add up to more than delta = {self.delta}")

    @classmethod
    def split(
        cls,
        delta: float,
        events: Sequence[str],
        candidates: int = 1,
        monte_carlo: float = 0.0,
        statistics: Sequence[str] = (),
    ) -> Self:
        """Give the part `monte_carlo` of delta to the risk and `statistics`, and the rest to `events`."""
        spendable = delta * (1 - 1e-14)  # so that the shares fit in whatever order they are added
        shares = dict.fromkeys(events, spendable * (1 - monte_carlo) / len(events))
        measured = [share_of(name) for name in (None, *statistics)] if monte_carlo else []
        return cls(
            delta, shares | {name: spendable * monte_carlo / len(measured) for name in measured}, candidates
        )

    def share(self, event: str) -> float:
        if event not in self.shares:
            raise ValueError(f"the ledger has no share for the event {event!r}")
        return self.shares[event]

    def log_delta(self, events: Sequence[str]) -> float:
        """Return the log of the delta that one candidate may divide equally among `events`."""
        return math.log(len(events) * min(map(self.share, events))) - math.log(self.candidates)


@dataclass(frozen=True)
class Budget:
    """A total delta, and how it is to be spent once the rule and the prior are known."""

    delta: float
    searched: int = 1  # runs that could have been tried, each with its own grid of priors
    monte_carlo: float = 0.1  # the part of delta

    def shared(self, statements: int) -> Self:
        """Return what each of this many statements may spend, so that they hold together."""
        return replace(self, searched=self.searched * statements)

    def ledger(self, rule: Rule, candidates: int, is_exact: bool = False) -> Ledger:
        check_probability(delta=self.delta)
        fraction = 0.0 if is_exact else self.monte_carlo
        ledger = Ledger.split(
            self.delta, rule.events, candidates * self.searched, fraction, list(rule.statistics)
        )
        return replace(ledger, runs=self.searched)

    def log_delta(self, rule: Rule, candidates: int, is_exact: bool = False) -> float:
        """The confidence at which a certificate with that ledger will apply the rule."""
        return self.ledger(rule, candidates, is_exact).log_delta(rule.events)


def share_of(statistic: str | None) -> str:
    """Name the share that pays for sampling a statistic, or with None the risk."""
    return MONTE_CARLO if statistic is None else f"{MONTE_CARLO}:{statistic}"

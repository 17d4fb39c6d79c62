"""What verifying a run finds, one claim at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stable_priors._util.numbers import rounded_up
from stable_priors.certificate import Certificate

ARITHMETIC_TOLERANCE = 1e-9  # relative, for float64 arithmetic on stored numbers
RULE_TOLERANCE = 1e-6  # relative, for a number that a rule reads off the features


@dataclass(frozen=True)
class Finding:
    claim: str
    stands: bool
    detail: str
    is_near: bool = False  # whether it fails by no more than another device may explain


@dataclass(frozen=True)
class Verdict:
    """What `verify` found. It is true only if the stored certificate stands.

    Attributes:
        findings: Each claim, and whether it stands.
        vouched: The certificate that this machine vouches for, if any. At status 0 it is the stored one. At
            status 3 it is the stored predictor's, with the prior and the risk that are found here.
    """

    findings: tuple[Finding, ...]
    vouched: Certificate | None = None

    @property
    def status(self) -> int:
        """0 if the certificate stands, 3 if only the prior or a few predictions differ here, else 1."""
        failed = [finding for finding in self.findings if not finding.stands]
        return 0 if not failed else 3 if all(one.claim == "prior" or one.is_near for one in failed) else 1

    def __bool__(self) -> bool:
        return self.status == 0

    @property
    def summary(self) -> str:
        if self.status != 3:
            return "The certificate does not stand." if self.status else "The certificate stands."
        has_prior = all(finding.stands for finding in self.findings if finding.claim == "prior")
        cause = "A few predictions differ here" if has_prior else "The prior was not reproduced here"
        if self.vouched is None:
            return f"{cause}, so the stored bound is not confirmed. No bound is vouched for."
        basis = "With the risk as recomputed here" if has_prior else "Under the prior as rebuilt here"
        useless = f"; useless: {reason}" if (reason := self.vouched.useless) else ""
        return (
            f"{cause}, so the stored bound is not confirmed. {basis}, this machine vouches for "
            f"{rounded_up(self.vouched.bound)}, {self.vouched.grade}{useless}."
        )


def compare(
    claim: str, detail: str, stored: Any, derived: Any, tolerance: float = ARITHMETIC_TOLERANCE
) -> Finding:
    difference = next(_differences(stored, derived, tolerance, ""), None)
    return Finding(claim, difference is None, difference or detail)


def _differences(stored: Any, derived: Any, tolerance: float, path: str) -> Iterator[str]:
    """Describe each place where two nests of plain data disagree."""
    if isinstance(stored, dict) and isinstance(derived, dict):
        for key in stored | derived:
            yield from _differences(stored.get(key), derived.get(key), tolerance, f"{path}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(derived, list) and len(stored) == len(derived):
        yield from _differences(dict(enumerate(stored)), dict(enumerate(derived)), tolerance, path)
    elif isinstance(stored, float) and isinstance(derived, float):
        if not math.isclose(stored, derived, rel_tol=tolerance):
            yield f"{path} is stored as {stored}, but comes to {derived}"
    elif stored != derived:
        yield f"{path} is stored as {stored!r}, but comes to {derived!r}"

"""A prior: where it lies, why it may be used, and how many others could have been chosen."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np

from stable_priors._runtime.checksums import Checksum, checksum
from stable_priors._runtime.weights import Weights, are_positive, unstack
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.numerics import Real, check_non_negative, check_positive, namespace
from stable_priors.bounds.own import OwnRule
from stable_priors.bounds.radii import Radius
from stable_priors.bounds.rules import Rule, Terms, fold_by_fold
from stable_priors.distributions.point import Point
from stable_priors.distributions.protocols import Family, Fitted, Location, Posterior
from stable_priors.distributions.table import FAMILIES, THEOREM_FAMILIES
from stable_priors.priors.grounds import Grounds
from stable_priors.priors.ladder import Ladder


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Prior:
    """Distributions of width `sigma` around `centres`, as a pytree.

    The constructors in `sp.priors` seal each prior together with its sample. One that is built or edited by
    hand, or is used on another sample, has no such seal, and its bound is only an estimate.

    Attributes:
        centres: Displacements from the initial weights, stacked: one for each fold, or a single one.
        sigma: The standard deviation. Until training has chosen it, it is the middle of `sigmas`.
        grounds: Why the prior may be used.
        candidates: How many priors could have been chosen in its place, itself included.
        family: Its shape around a centre.
        widths: What multiplies sigma for each weight, stacked as the centres are; or None.
        sigmas: The values that training may still choose sigma from.
        scales: Those that it may still multiply the centres by.
    """

    centres: Weights
    sigma: Real
    grounds: Grounds
    candidates: int = field(metadata={"static": True})
    family: Family = field(default=FAMILIES["gaussian"], metadata={"static": True})
    widths: Weights | None = None
    sigmas: Ladder | None = None
    scales: Ladder | None = None
    is_for_theorem: bool = field(default=False, metadata={"static": True})
    own_rule: OwnRule | None = field(default=None, metadata={"static": True})
    seal: Checksum | None = None

    @property
    def fold_sizes(self) -> tuple[int, ...]:
        return self.grounds.fold_sizes

    @property
    def m(self) -> int:
        """The number of examples that the bound counts."""
        return sum(self.fold_sizes)

    @property
    def sensitivity(self) -> Real | None:
        """How far one example can move a stable centre, in the weights' units."""
        return self.grounds.sensitivity

    @property
    def radius(self) -> Radius | None:
        return self.grounds.radius

    @property
    def location(self) -> Location:
        return Location(self.centres, self.sigma, self.widths, self.fold_sizes)

    @property
    def ladders(self) -> tuple[Ladder, Ladder]:
        return self.sigmas or Ladder.fixed(self.sigma), self.scales or Ladder.fixed(1.0)

    def rule(self, posterior: Posterior | None = None) -> Rule:
        """Return the rule that bounds a posterior under this prior. JAX can differentiate its `bound`."""
        earn = self.grounds.theorem if self.is_for_theorem else self.grounds.rule
        earned = earn(self.family, self.location)
        if self.own_rule:  # whose proof may rest on each fold's own inequality
            return replace(self.own_rule, earned=fold_by_fold(earned))
        return fold_by_fold(earned) if posterior is not None and posterior.by_fold() else earned

    def with_rule(self, rule: OwnRule) -> Self:
        """Return this prior under a rule of your own, which must name its grounds."""
        if not isinstance(rule, OwnRule):
            raise ValueError(f"rule must be an instance of an sp.Rule, got {rule!r}")
        if (setting := self.grounds.setting(self.family)) not in rule.grounds:
            raise NotApplicable(
                f"the rule {rule.name} covers the grounds {rule.grounds}, and not {setting!r}"
            )
        return replace(self, own_rule=rule)

    def for_theorem(self, theorem: str) -> Self:
        """Return the prior around the same centre that "theorem4", "theorem5" or "theorem6" is about."""
        return replace(self, family=THEOREM_FAMILIES[theorem], is_for_theorem=True, own_rule=None)

    def on_rungs(self, sigma: Real, scale: Real) -> Self:
        """Choose the width and the scale, by their positions on the ladders."""
        sigmas, scales = self.ladders
        chosen = self.resized(sigmas.rung(sigma), scales.rung(scale))
        return resealed(self, replace(chosen, sigmas=None, scales=None))

    def closed(self) -> Self:
        """Take the middle of any ladders that training has not chosen from."""
        return self.on_rungs(*(one.count // 2 for one in self.ladders)) if self.sigmas else self

    def resized(self, sigma: Real, scale: Real) -> Self:
        """Set any width and scale, as training does on its way. This breaks the seal."""
        centres = jax.tree.map(lambda centre: scale * centre, self.centres)
        return replace(self, centres=centres, sigma=sigma, grounds=self.grounds.scaled(scale))

    def at_centre(self) -> Point:
        """Return the fixed predictor at the centre, which is all that a prior with no width takes."""
        return Point(*unstack(self.location.only_centre()))

    def accepts(self, fitted: Any) -> bool:
        return isinstance(fitted, self.family.accepts)

    def posterior(self, fitted: Fitted) -> Posterior:
        """Return the distribution that is certified, and that predicts, for what training returned."""
        if not self.accepts(fitted):
            raise NotApplicable(f"a prior of the family {self.family.name} takes no {type(fitted).__name__}")
        return self.family.posterior(fitted, self.location)

    def terms(self, posterior: Posterior, smooth: bool = False) -> Terms:
        """Return the KL and the distance, in the arrays' own precision."""
        kl = (self.family.smooth_kl if smooth else self.family.kl)(posterior, self.location)
        if self.radius is None:
            return Terms(kl)
        squared = posterior.squared_distance(self.centres) / self.sigma**2
        # The floor keeps the gradient finite at Q = P.
        return Terms(kl, namespace(squared).maximum(squared, 1e-30) ** 0.5)

    def exact_terms(self, posterior: Posterior) -> Terms:
        """Return the terms that a certificate uses: in NumPy float64, from the final weights."""
        parts = self.centres, self.sigma, self.widths, posterior
        centres, sigma, widths, posterior = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), parts)
        with jax.enable_x64(True):  # in case a user's formula calls JAX
            terms = replace(self, centres=centres, sigma=sigma, widths=widths).terms(posterior)
        return Terms(float(terms.kl), float(terms.distance))

    def require_proper(self) -> None:
        """Refuse numbers that a constructor could not check, since they were traced."""
        check_positive(sigma=self.sigma)
        check_non_negative(sensitivity=self.sensitivity or 0)
        if not are_positive(self.widths):
            raise ValueError("the prior's standard deviations must be positive and finite")

    def is_sealed_with(self, sample: Checksum) -> bool:
        return self.seal is not None and np.array_equal(self.seal, _imprint(self) + sample)


def sealed(prior: Prior, sample: Checksum) -> Prior:
    """Vouch that the prior's grounds hold for the sample with this checksum."""
    return replace(prior, seal=_imprint(prior) + sample)


def resealed(before: Prior, after: Any) -> Any:
    """Vouch for a change that keeps the grounds true. A seal that was broken stays so."""
    if before.seal is None:
        return after
    is_moved = before.centres is not after.centres or before.widths is not after.widths
    imprint = _imprint if is_moved else _of_numbers
    return replace(after, seal=before.seal - imprint(before) + imprint(after))


def _imprint(prior: Prior) -> Checksum:
    return checksum((prior.centres, prior.widths)) + _of_numbers(prior)


def _of_numbers(prior: Prior) -> Checksum:
    """The part of the imprint that is quick to compute."""
    parts = prior.grounds, prior.sigmas, prior.scales
    fixed = repr((prior.candidates, jax.tree.structure(parts)))
    return checksum((prior.sigma, parts, np.uint32(zlib.crc32(fixed.encode()))))

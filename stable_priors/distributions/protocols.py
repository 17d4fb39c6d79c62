"""What the rest of the package asks of a posterior, and of the family that a prior belongs to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.weights import Weights, size
from stable_priors._util.extensions import Extension
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.radii import Radius
from stable_priors.bounds.rules import MaxDivergence, Rule, Unseen
from stable_priors.data.sample import Sample
from stable_priors.models.tasks import Task

DEAR = 2**18  # normals for one draw


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Location:
    """Where a prior lies, and how wide it is."""

    centres: Weights  # displacements, stacked: one for each fold, or a single one
    sigma: Real
    widths: Weights | None = None  # stacked likewise: what multiplies sigma for each weight
    fold_sizes: tuple[int, ...] = field(default=(), metadata={"static": True})

    def only_centre(self) -> Weights:
        """Return the centres, for a family whose KL allows one of them and one width."""
        if self.widths is not None or len(jax.tree.leaves(self.centres)[0]) != 1:
            raise NotApplicable("only a Gaussian prior may have several folds, or a width for each weight")
        return self.centres

    def of_fold(self, fold: int) -> "Location":
        centres, widths = jax.tree.map(lambda leaf: leaf[fold : fold + 1], (self.centres, self.widths))
        return Location(centres, self.sigma, widths, self.fold_sizes[fold : fold + 1])


class Posterior(ABC):
    """A distribution over a task's weights, as a pytree. It says how it draws, and so how it is scored."""

    is_fixed: ClassVar[bool] = False  # it has nothing to draw, so its risk is exact
    stream: ClassVar[str] = "risk"  # of its Monte Carlo draws

    @abstractmethod
    def draw_weights(self, task: Task, key: jax.Array) -> Weights: ...

    @abstractmethod
    def at_mean(self) -> "Posterior":
        """The predictor that always uses the mean weights."""

    def draw_logits(self, task: Task, key: jax.Array, x: Any) -> jax.Array:
        """Return one example's outputs under one fresh draw of the weights."""
        return task.apply(self.draw_weights(task, key), x)

    def normals(self, task: Task) -> int:
        """How many random numbers `draw_logits` needs."""
        return 1 if self.is_fixed else size(task.initial)

    def draws_in_blocks(self, task: Task, draws: int) -> int | None:
        """If draws are so dear that each should be scored on a block of rows, how many to make."""
        return draws if self.normals(task) > DEAR else None

    def prepared(self, task: Task) -> Any:
        """Something with the same `draw_logits`, and the work that all draws share already done."""
        return self

    def by_fold(self) -> "list[Posterior] | None":
        """The posterior that each fold is scored with, if that differs from fold to fold."""
        return None

    def gaussian_kl(self, at: Location) -> Real:
        """Return the sum over the folds of KL(Q || N(centre, (sigma widths)^2))."""
        raise NotApplicable(f"a {type(self).__name__} has no KL divergence to a Gaussian prior")

    def squared_distance(self, centres: Weights) -> Real:
        """Return the squared distance from the mean to a stable prior's centre."""
        raise NotApplicable(f"a {type(self).__name__} cannot go with a stable prior")


class Fitted(ABC):
    """What training returns, and a run folder keeps. A prior's family makes a `Posterior` of it."""

    def arrays(self) -> dict[str, Any]:
        return dict(vars(self))

    @abstractmethod
    def fits(self, like: Weights) -> bool:
        """Whether its shapes are those of these weights, so that KL counts all that is drawn."""

    def under(self, at: Location) -> Posterior:
        assert isinstance(self, Posterior)
        return self

    def facts(self) -> dict[str, Any]:
        """What certificate.json says of it."""
        return {}

    def remark(self) -> str | None:
        """How the predictor gets its weights, in words, if it does not draw them for each input."""
        return None


@dataclass(frozen=True)
class Family(Extension):
    """The shape of a prior around its centre.

    One formula for KL serves twice: on JAX values to train, and on NumPy float64 to certify.
    """

    title: ClassVar[str] = ""  # in reports
    accepts: ClassVar[tuple[type[Fitted], ...]]  # the first reads a run folder's arrays
    setting: ClassVar[str | None] = None  # what a user's rule must name, if not the prior's grounds
    has_width: ClassVar[bool] = True  # or else its posterior is one predictor
    is_anchored: ClassVar[bool] = False  # whether its support moves with the initial weights

    @property
    def is_plain(self) -> bool:
        """Whether the posterior is what training returned, so that a run can predict without this class."""
        return type(self).posterior is Family.posterior

    def posterior(self, fitted: Fitted, at: Location) -> Posterior:
        """Return the posterior that is certified, and that predicts."""
        return fitted.under(at)

    def fits(self, fitted: Fitted, like: Weights, at: Location) -> bool:
        return fitted.fits(like)

    def require_suited(self, task: Task, sample: Sample) -> None:
        """Refuse a loss that the family's rule does not cover."""

    def restored(self, arrays: dict[str, Any]) -> Fitted:
        return self.accepts[0](**arrays)

    def kl(self, posterior: Any, at: Location) -> Real:
        raise NotImplementedError

    def smooth_kl(self, posterior: Any, at: Location) -> Real:
        """The KL that training descends on."""
        return self.kl(posterior, at)

    def draw(self, fitted: Any, normals: NDArray[Any], at: Location) -> tuple[NDArray[Any], float]:
        """Return the flat displacement h that standard normals give, and ln(Q(h) / P(h)), in float64."""
        raise NotImplementedError

    def epsilon(self, u: Real, p: int) -> Real:
        """The D_inf sensitivity over p weights, when the centre moves by u standard deviations."""
        raise NotApplicable(f"a prior of the family {self.name} cannot have a stable centre")

    def unseen_rule(self, fold_sizes: tuple[int, ...]) -> Rule:
        return Unseen(fold_sizes)

    def stable_rule(self, m: int, u: Real, p: int, radius: Radius) -> Rule:
        return MaxDivergence(m, self.epsilon(u, p))

    def theorem(self, m: int, u: Real, p: int) -> Rule:
        """The paper's theorem that is about this family."""
        raise NotImplementedError


def shapes(weights: Weights) -> Any:
    return jax.tree.structure(weights), [np.shape(leaf) for leaf in jax.tree.leaves(weights)]

"""One draw from the posterior, with its exact risk. Its log density ratio stands in for KL."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from stable_priors._runtime.weights import size, unflatten
from stable_priors._util.progress import track
from stable_priors.bounds.rules import Rule, Terms
from stable_priors.certificate import Budget, Premise
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.point import Point
from stable_priors.distributions.protocols import Fitted, Posterior
from stable_priors.evaluation.predictors.protocol import Predictor, require_gaussian
from stable_priors.evaluation.risk import exact_risk
from stable_priors.hosts import as_on_first_host
from stable_priors.models.tasks import Task
from stable_priors.priors.prior import Prior

_ONE_DRAW = Premise(
    "one-draw", "stated", "every draw that was tried, from this posterior or any other, is paid for"
)


@dataclass(frozen=True)
class OneDraw(Predictor):
    tries: int = 1  # draws, of which it is the best

    name, premises = "fixed", (_ONE_DRAW,)

    _made: dict[Prior, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if type(self.pick) is not int or not 0 <= self.pick < self.tries:
            raise ValueError(f"the draw {self.pick} is not one of the {self.tries} that are paid for")

    def require_suited(self, task: Task, prior: Prior, fitted: Fitted) -> None:
        require_gaussian(prior, fitted, "a fixed predictor")
        prior.rule().for_draw(1.0)

    def picked(self, task: Task, sample: Sample, prior: Prior, fitted: Fitted, budget: Budget) -> Self:
        if self.tries == 1:
            return self
        rule, of_posterior = self.rule(task, prior, fitted), super().terms(prior, fitted)
        log_delta = budget.log_delta(rule, prior.candidates * self.tries, is_exact=True)
        counted = prior.grounds.counted(sample)

        def bound(pick: int) -> float:
            point, ratio = replace(self, pick=pick)._drawn(prior, fitted)
            return rule.bound(exact_risk(task, counted, point), replace(of_posterior, kl=ratio), log_delta)

        return replace(self, pick=as_on_first_host(min(track(range(self.tries), "Draws"), key=bound)))

    def price(self, task: Task) -> int:
        return self.tries

    def shipped(self, task: Task, prior: Prior, fitted: Fitted) -> Posterior:
        return self._drawn(prior, fitted)[0]

    def rule(self, task: Task, prior: Prior, fitted: Any) -> Rule:
        return prior.rule().for_draw(float(fitted.flat()[1].max() / float(prior.sigma)))

    def terms(self, prior: Prior, fitted: Fitted) -> Terms:
        return replace(super().terms(prior, fitted), kl=self._drawn(prior, fitted)[1])

    def terms_against(self, other: Prior, prior: Prior, fitted: Fitted) -> Terms:
        return replace(super().terms(other, fitted), kl=self._draw(prior, fitted, other)[1])

    def remark(self, fitted: Fitted, rule: Rule) -> str:
        return "whose weights are one fixed draw from the posterior"

    def _drawn(self, prior: Prior, fitted: Any) -> tuple[Point, float]:
        """The risk, the terms and the user all get one draw, which is made once."""
        if prior not in self._made or self._made[prior][0] is not fitted:
            self._made[prior] = fitted, self._draw(prior, fitted, prior)
        return self._made[prior][1]

    def _draw(self, prior: Prior, fitted: Any, against: Prior) -> tuple[Point, float]:
        """Draw in float64, take the ratio there, and only then round. NaN is an infinite ratio."""
        with np.errstate(all="ignore"):
            displacement, ratio = prior.family.draw(fitted, self._normals(prior, fitted), against.location)
            point = Point(unflatten(displacement.astype(np.float32), fitted.mean))
        return point, math.inf if math.isnan(ratio) else max(float(ratio), 0.0)

    def _normals(self, prior: Prior, posterior: Gaussian) -> NDArray[np.float64]:
        """They are a hash of the seed, the prior and the posterior, so neither can have been fitted to them.

        SHAKE-256 gives the same bits on every device, and with every version of every library.
        """
        source = hashlib.shake_256(f"one draw {self.seed} {self.pick} ".encode())
        for leaf in jax.tree.leaves((prior.centres, prior.widths, posterior)):
            source.update(np.asarray(leaf, "<f4").tobytes())
        words = np.frombuffer(source.digest(8 * size(posterior.mean)), "<u8")
        return ndtri(((words >> np.uint64(12)) + 0.5) / 2**52)

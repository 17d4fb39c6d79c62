"""All of the posterior on one predictor: the mean of another, or a prior's centre."""

import math
from dataclasses import dataclass

import jax
import numpy as np

from stable_priors._runtime.weights import Weights, add, flatten
from stable_priors.bounds.binomial import HoldOut
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import Rule
from stable_priors.data.sample import Sample
from stable_priors.distributions.protocols import Family, Fitted, Location, Posterior, shapes
from stable_priors.models.tasks import Task


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Point(Posterior, Fitted):
    mean: Weights  # the displacement from the initial weights

    is_fixed = True

    def draw_weights(self, task: Task, key: jax.Array) -> Weights:
        return add(task.initial, self.mean)

    def at_mean(self) -> Posterior:
        return self

    def fits(self, like: Weights) -> bool:
        return bool(shapes(self.mean) == shapes(like))

    def remark(self) -> str:
        return "that always uses the weights which this run trained"


@dataclass(frozen=True)
class PointFamily(Family):
    """A prior that is one predictor. The posterior can only be the same one, and its KL is 0."""

    zero_one: bool = False  # whether each example's loss is 0 or 1

    name, title, accepts, setting = "point", "one predictor", (Point,), "hold-out"
    has_width = False

    @classmethod
    def of(cls, task: Task, sample: Sample) -> "PointFamily":
        return cls(task.is_zero_one and sample.rows is sample)  # a group's loss is a mean

    def require_suited(self, task: Task, sample: Sample) -> None:
        if self.zero_one and not self.of(task, sample).zero_one:
            raise ValueError("this hold-out prior was made for a loss that is 0 or 1, and this one is not")

    def kl(self, posterior: Point, at: Location) -> Real:
        return (
            0.0 if np.array_equal(flatten(posterior.mean), flatten(at.centres), equal_nan=True) else math.inf
        )

    def unseen_rule(self, fold_sizes: tuple[int, ...]) -> Rule:
        (m,) = fold_sizes
        return HoldOut(m, self.zero_one)

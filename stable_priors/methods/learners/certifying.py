"""Certify a learner's output on rows that it has not seen. The learner's own model need not be true."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from stable_priors.bounds.binomial import HoldOut
from stable_priors.bounds.numerics import check_count, check_positive, check_probability, round_up
from stable_priors.certificate import IID, Budget, Certificate, Premise
from stable_priors.data.examples import Examples
from stable_priors.data.independence import require_independent
from stable_priors.data.sample import Sample
from stable_priors.methods.held_out import bound_mean
from stable_priors.methods.learners.rows import Array, Function, read, split
from stable_priors.settings.tables import DataSettings, FeatureSettings

Learner = Callable[[Array, Array], Function]

_PREMISES = (
    IID,
    Premise(
        "fixed-learner",
        "stated",
        "the learner, its settings, the split and the cap were fixed without the sample, or are among "
        "`searched` choices that were",
    ),
    Premise("row-by-row", "stated", "the learner returns a fixed function of one row"),
    Premise("held-out-rows", "proved", "the learner was not given the rows that are counted"),
)


@dataclass(frozen=True)
class Certified:
    """A learner's output, with a certificate for its loss min((y - predict(x))^2, cap) / cap."""

    predict: Function = field(repr=False)
    certificate: Certificate
    cap: float

    @property
    def bound(self) -> float:
        """The upper bound on E min((y - predict(x))^2, cap), in the units of y squared."""
        return float(round_up(self.cap * self.certificate.bound))


def certify(
    learner: Learner,
    x: ArrayLike,
    y: ArrayLike,
    *,
    cap: float,
    held_out: float = 0.2,
    delta: float = 0.05,
    searched: int = 1,
    independent: bool = False,
    seed: int = 0,
) -> Certified:
    """Run a learner on some of the rows, and bound its output's clipped squared error from the rest.

    Args:
        learner: `learner(x, y)` returns a predictor, as `functools.partial(positive_relu, units=2)` does.
        x: A matrix with a row for each example.
        y: A real target for each row.
        cap: A squared error above this counts as this. Fix it before you see the sample.
        held_out: The part of the rows that the certificate counts.
        delta: The probability that the bound is allowed to be wrong.
        searched: The number of calls, fixed in advance, from which you may pick one by its result.
        independent: Vouch for rows that look like copies or a time series, which are otherwise refused.
        seed: Fixes which rows are held out.
    """
    sample = read(x, y)
    check_positive(cap=cap)
    check_probability(held_out=held_out, delta=delta)
    check_count(1, searched=searched)
    training, counted = split(sample, held_out, seed, "the certificate")
    if not independent:
        _screen(sample)
    predict = learner(*training)
    rule, mean = HoldOut(counted.size, zero_one=False), clipped_risk(predict, counted, float(cap))
    return Certified(predict, bound_mean(rule, mean, Budget(delta, searched), _PREMISES), float(cap))


def clipped_risk(predict: Function, sample: Sample, cap: float) -> float:
    """Return the mean of min((y - predict(x))^2, cap) / cap. A NaN costs the whole cap."""
    predictions = np.asarray(predict(sample.x), np.float64)
    if predictions.shape != sample.y.shape:
        raise ValueError(f"the predictor must give one number for each row, got shape {predictions.shape}")
    with np.errstate(over="ignore"):
        losses = np.fmin((sample.y - predictions) ** 2 / cap, 1)
    return math.fsum(losses) / sample.size


def _screen(sample: Sample) -> None:
    settings = DataSettings(), FeatureSettings()
    examples = Examples.read(sample.x, sample.y, None, None, *settings)
    try:
        require_independent(examples, *settings)
    except ValueError as error:
        raise ValueError(
            f"{error} Those settings belong to sp.certify. Here, mend x and y yourself, or pass "
            "independent=True if the rows are independent draws."
        ) from None

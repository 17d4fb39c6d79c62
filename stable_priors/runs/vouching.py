"""Bound a stored predictor under the prior that this machine builds, which need not be the stored one.

A rule holds for every posterior at once, and the ledger has paid for every prior on the grid. So the stored
posterior and the stored choice need no trust, and the stored prior's numbers do not enter the bound.
"""

from dataclasses import replace

import jax
import numpy as np

from stable_priors._runtime.weights import flatten
from stable_priors._util.refusals import NotApplicable
from stable_priors.certificate import Certificate
from stable_priors.evaluation.predictors.protocol import require_gaussian
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.setup import Setup
from stable_priors.priors.prior import Prior
from stable_priors.runs.rebuilding import FEATURE_TOLERANCE
from stable_priors.runs.retracing import WEIGHT_TOLERANCE


def vouch(setup: Setup, result: Result, rebuilt: Prior, redrawn: Certificate, features: float) -> Certificate:
    """Put the stored predictor's certificate under the `rebuilt` prior, or refuse if no proof covers that.

    `redrawn` has the ledger and premises that the settings earn, and risks that fresh draws support.
    `features` is the `feature_difference`.
    """
    task, fitted, predictor = setup.problem.task, result.posterior, result._predictor
    moved = np.linalg.norm(flatten(task.initial) - flatten(result.initial))
    if not (
        features <= FEATURE_TOLERANCE and moved <= WEIGHT_TOLERANCE * np.linalg.norm(flatten(task.initial))
    ):
        raise NotApplicable("the stored features or initial weights may have seen the sample")
    if not rebuilt.family.has_width:
        raise NotApplicable("a prior with no width covers only its own weights")
    if moved and rebuilt.family.is_anchored:
        raise NotApplicable("the posterior's grid starts at other initial weights than the prior's")
    require_gaussian(rebuilt, fitted, "such a bound")  # a user's own parts may read the stored centre
    setup.recipe.require_sound(task)
    rebuilt.require_proper()

    def from_stored(centres: np.ndarray, ours: np.ndarray, stored: np.ndarray) -> np.ndarray:
        return np.asarray(centres, np.float64) + np.subtract(ours, stored, dtype=np.float64)

    # The posterior is a displacement from the stored initial weights, so the centres must be too.
    prior = replace(rebuilt, centres=jax.tree.map(from_stored, rebuilt.centres, task.initial, result.initial))
    return replace(
        redrawn,
        rule=predictor.rule(replace(task, initial=result.initial), prior, fitted),
        terms=predictor.terms_against(prior, result.prior, fitted),
    )

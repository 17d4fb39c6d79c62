"""Build a run's prior again from the data, and hold the stored one against it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from stable_priors._runtime.keys import stream
from stable_priors._runtime.weights import Weights, flatten, unstack
from stable_priors.certificate import Risk
from stable_priors.data.encoding import Encoding
from stable_priors.data.features import FeatureMap, fit_features
from stable_priors.data.sample import Inputs
from stable_priors.distributions.point import Point
from stable_priors.evaluation.classes import class_risks
from stable_priors.evaluation.risk import exact_risk
from stable_priors.models.architectures import named
from stable_priors.pipeline.facts import DataFacts
from stable_priors.pipeline.problem import Problem
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.setup import Setup
from stable_priors.priors.prior import Prior
from stable_priors.priors.recipe import Candidate
from stable_priors.runs.replay import exceeds
from stable_priors.runs.retracing import LEAK_TOLERANCE
from stable_priors.runs.verdict import RULE_TOLERANCE, Finding

# What another device's rounding may change.
CENTRE_TOLERANCE = 0.01  # Euclidean, in prior standard deviations
FEATURE_TOLERANCE = 1e-3  # Euclidean, on rows of unit norm; and relative, on the fitted arrays
POINT_TOLERANCE = 1e-3  # relative, for the weights of a prior with no width
MEASURED_TOLERANCE = 0.05  # relative, for a measured sensitivity


def rebuild(setup: Setup, result: Result) -> Candidate:
    """Build the chosen prior again from the data, or refuse a choice that is not on the paid grid."""
    choice = result.choice
    wanted = choice.steps, choice.learning_rate, choice.index
    problem = setup.problem
    built = (
        setup.candidates(choice.learning_rate)
        if result.releases is None
        else setup.under_rule(
            setup.recipe.retraced(problem.task, problem.sample, setup.config.seed, wanted, result.releases)
        )
    )
    chosen = next((one for one in built if (one.steps, one.learning_rate, one.index) == wanted), None)
    if chosen is None or choice.candidates != (prior := chosen.prior).candidates:
        raise ValueError("the prior's steps, learning rate or count of candidates are not those of the grid")
    sigmas, scales = prior.ladders
    if None in (rungs := (sigmas.position(result.prior.sigma), scales.position(choice.scale))):
        raise ValueError("the prior's sigma or scale is not one of the grid's")
    return replace(chosen, prior=prior.on_rungs(*rungs))


def is_measured(prior: Prior) -> bool:
    return any(premise.status == "measured" for premise in prior.grounds.premises)


def require_consistent(problem: Problem, rebuilt: Prior, result: Result) -> None:
    """Refuse stored parts that KL or `predict` would read differently from how the run used them."""
    stored, facts = result.prior, DataFacts.of(problem, result.data.sha256)
    if result.format == 1:
        facts = replace(facts, columns=None)
    agreements = {
        "origin or unit of the targets' scaling": result.data.scaling == facts.scaling,
        "classes or shapes of the data": _meaning(result.data) == _meaning(facts),
        "prior's family or folds": (stored.family.name, stored.family.is_plain, stored.fold_sizes)
        == (rebuilt.family.name, rebuilt.family.is_plain, rebuilt.fold_sizes),
        "fingerprints of the rows": result.touched is None or np.array_equal(result.touched, problem.touched),
        "releases": (stored.grounds.leak is None) == (rebuilt.grounds.leak is None),
        "prior's shapes": _shapes((stored.centres, stored.widths))
        == _shapes((rebuilt.centres, rebuilt.widths)),
    }
    if wrong := [name for name, agrees in agreements.items() if not agrees]:
        raise ValueError(f"the stored {wrong[0]} differ")


def _meaning(facts: DataFacts) -> tuple[Any, ...]:
    """Leave out how numbers were written, which another copy of the same table may do differently."""
    return replace(facts, columns=None), [(one.name, one.is_used, one.cased) for one in facts.columns or ()]


def prior_finding(problem: Problem, result: Result, rebuilt: Prior, features: float) -> Finding:
    """Hold the stored prior against the rebuilt one. `features` is the `feature_difference`."""
    sigma, refitted = result.prior.sigma, f"the refitted features differ by {features:.3g}"
    if not features <= FEATURE_TOLERANCE:
        return Finding("prior", False, refitted)
    rescored = (
        not _scores_worse(problem, result, rebuilt),
        "the rebuilt weights score worse than the stored risk",
    )
    if result.releases is not None:  # `releases_finding` has held the weights against them
        return Finding("prior", rescored[0], refitted if rescored[0] else rescored[1])
    widths, stored_widths = (
        1.0 if one.widths is None else flatten(one.widths) for one in (rebuilt, result.prior)
    )
    initial = np.linalg.norm(flatten(problem.task.initial) - flatten(result.initial)) / (
        sigma * np.min(widths)
    )
    offsets = (flatten(rebuilt.centres) - flatten(result.prior.centres)) / (sigma * widths)
    centre = np.hypot(np.linalg.norm(offsets), np.linalg.norm(np.log(stored_widths / widths)))
    # A prior with no width has a sigma of 1, within which short weights could become any predictor at all.
    length = np.linalg.norm(flatten(problem.task.initial) + flatten(unstack(rebuilt.centres)[0]))
    is_near = rebuilt.family.has_width or initial + centre <= POINT_TOLERANCE * length
    sensitivities = (rebuilt.sensitivity or 0, result.prior.sensitivity or 0)
    leaks = (rebuilt.grounds.leak or 0, result.prior.grounds.leak or 0)
    tolerance = MEASURED_TOLERANCE if is_measured(rebuilt) else RULE_TOLERANCE
    for holds, detail in (
        (initial <= CENTRE_TOLERANCE, f"the initial weights differ by {initial:.3g} standard deviations"),
        (centre <= CENTRE_TOLERANCE, f"the rebuilt centre lies {centre:.3g} standard deviations away"),
        (is_near, f"the rebuilt weights lie {initial + centre:.3g} away, and their norm is {length:.3g}"),
        rescored,
        (
            math.isclose(*sensitivities, rel_tol=tolerance),
            "the sensitivity is {:.6g}, not {:.6g}".format(*sensitivities),
        ),
        (math.isclose(*leaks, rel_tol=LEAK_TOLERANCE), "the leak is {:.6g}, not {:.6g}".format(*leaks)),
    ):
        if not holds:
            return Finding("prior", False, detail)
    return Finding("prior", True, f"rebuilt from the data to within {centre:.2g} standard deviations")


def _scores_worse(problem: Problem, result: Result, rebuilt: Prior) -> bool:
    """Weights that are near the rebuilt ones may still have been nudged past some of their errors."""
    if not isinstance(result.posterior, Point):
        return False
    stored = result.certificate
    scored = problem.task, rebuilt.grounds.counted(problem.sample), rebuilt.at_centre()
    classes = class_risks(*scored, 1, stream(0, "unused")) if stored.classes else ()
    found = replace(stored, risk=Risk.exact(exact_risk(*scored)), classes=classes)
    return any(map(exceeds, (found, *found.per_class), (stored, *stored.per_class)))


def feature_difference(problem: Problem, stored: FeatureMap, x: Inputs) -> float:
    """How far the stored map is from a refitted one, in its arrays and on every row of S."""
    refitted = fit_features(problem.config.features, problem.unlabelled, recentre="origin" in stored.arrays)
    if _shapes(refitted.arrays) != _shapes(stored.arrays) or not _is_same(refitted.encoding, stored.encoding):
        return math.inf
    arrays = [
        np.linalg.norm(stored.arrays[name] - a) / (np.linalg.norm(a) or 1)
        for name, a in refitted.arrays.items()
        if name != "table"
    ]
    if not np.any(arrays):
        return 0.0
    return float(np.max([*arrays, *np.linalg.norm(refitted(x[problem.rows]) - problem.inputs, axis=1)]))


def _is_same(one: Encoding | None, other: Encoding | None) -> bool:
    """Whether two encodings agree, their medians to float32: the data's hash covers no more."""
    if one is None or other is None:
        return one is other
    kinds = [[replace(c, fill=c.fill is None) for c in encoding.columns] for encoding in (one, other)]
    fills = [[c.fill or 0 for c in encoding.columns] for encoding in (one, other)]
    return kinds[0] == kinds[1] and np.allclose(fills[0], fills[1], rtol=RULE_TOLERANCE, atol=0)


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(array) for name, array in named(weights).items()}

"""Hold a stored trajectory against each of its steps, as recomputed from the data."""

import math

import numpy as np

from stable_priors._runtime.weights import flatten
from stable_priors._util.optional import known
from stable_priors.models.tasks import Task
from stable_priors.pipeline.result import Result
from stable_priors.priors.recipe import Candidate
from stable_priors.runs.verdict import Finding

# What another device's rounding may change.
RELEASE_TOLERANCE = 3e-3  # in standard deviations of the noise, as a root mean square over the weights
KINK_TOLERANCE = 0.25  # or else Euclidean, since one example on a ReLU's other side moves a few weights far
LEAK_TOLERANCE = 3e-3  # relative
WEIGHT_TOLERANCE = 1e-4  # relative, and Euclidean


def releases_finding(task: Task, result: Result, retraced: Candidate) -> Finding:
    trajectory, prior, table = known(retraced.trajectory), retraced.prior, known(result.trajectory)
    initial, centre = flatten(task.initial), flatten(prior.centres)
    mismatch = trajectory.mismatch / math.sqrt(len(centre))
    drift = np.linalg.norm(
        [*map(np.linalg.norm, (initial - flatten(result.initial), centre - flatten(result.prior.centres)))]
    )
    leak, stored = known(prior.grounds.leak), known(result.prior.grounds.leak)
    is_same_table = table.shape == trajectory.table.shape and np.allclose(
        table.to_numpy(float), trajectory.table.to_numpy(float), 10 * LEAK_TOLERANCE, 0, equal_nan=True
    )
    for holds, detail in (
        (
            mismatch <= RELEASE_TOLERANCE or trajectory.mismatch <= KINK_TOLERANCE,
            f"a release lies {mismatch:.3g} standard deviations from its due value",
        ),
        (math.isclose(leak, stored, rel_tol=LEAK_TOLERANCE), f"the leak is {leak:.6g}, not {stored:.6g}"),
        (
            drift <= WEIGHT_TOLERANCE * np.linalg.norm(initial + centre),
            f"the weights lie {drift:.3g} from where the releases lead",
        ),
        (is_same_table, "the table of steps is not what the releases give"),
    ):
        if not holds:
            return Finding("releases", False, detail)
    detail = (
        f"each of {len(table)} recomputed to within {mismatch:.2g} standard deviations; they leak {leak:.6g}"
    )
    return Finding("releases", True, detail)

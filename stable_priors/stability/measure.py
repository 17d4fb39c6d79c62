"""Measure how far a descent moves when one example of S is replaced."""

from dataclasses import replace

import jax
import numpy as np

from stable_priors._runtime.devices import place
from stable_priors.data.sample import Sample
from stable_priors.data.shards import held
from stable_priors.descent.plain import Descent
from stable_priors.hosts import as_on_first_host
from stable_priors.models.tasks import Task
from stable_priors.settings.tables import NeighbourSettings
from stable_priors.stability.domain import DomainSource, domains_of
from stable_priors.stability.layout import plan_layout
from stable_priors.stability.proved import obstacle, proved_sensitivity
from stable_priors.stability.result import StabilityReport
from stable_priors.stability.retrain import retrain
from stable_priors.stability.search import PROBES, Search, allot, snapshots_needed


class ProofExceeded(ValueError):
    """A measured distance is above the proved sensitivity, so nothing may rest on that proof."""


def measure(
    task: Task,
    sample: Sample,
    descent: Descent,
    neighbours: NeighbourSettings,
    seed: int,
    *,
    pool: Sample | None = None,
    domain: DomainSource = None,
) -> StabilityReport:
    """Search for neighbours of the sample, retrain on each, and hold the distances against the proof.

    Fresh examples come from `pool`, which must not be the test set, or else from the sample's other rows.
    Optimised ones stay inside `domain`, which by default is read off the sample.
    """
    sample, strategies = jax.tree.map(np.asarray, sample), allot(neighbours)
    domains = domains_of(domain, sample.rows.x)
    if pool is not None and np.shape(pool.rows.y)[1:] != sample.rows.y.shape[1:]:
        raise ValueError(f"rows of pool y need the shape of y's, {sample.rows.y.shape[1:]}")
    layout = plan_layout(task, sample, descent, snapshots_needed(strategies, descent))
    proved, reason = proved_sensitivity(task, descent, sample.size), obstacle(task, descent)
    if proved is not None:  # then rounding cannot grow
        layout = replace(layout, work=max(len(strategies), PROBES) * descent.work(task, sample.size))

    task, placed = place((task, held(sample)))
    search = Search(task, sample, placed, descent, layout, domains, pool, seed)
    chosen = as_on_first_host(search.choose(strategies))
    distances = retrain(task, placed, descent, chosen, layout)

    paths = [path for path, _ in jax.tree.leaves_with_path(task.initial)]
    names = [jax.tree_util.keystr(path, simple=True, separator="/") or "weights" for path in paths]
    layers = dict(zip(names, np.moveaxis(distances, -1, 0), strict=True))
    report = StabilityReport(
        layers, proved, reason, tuple(strategies), chosen, sample.y[chosen.row], sample.size
    )
    if proved is not None and (above := np.argwhere(report.distances > proved)).size:
        at, step = above[0]
        raise ProofExceeded(
            f"after step {step + 1}, neighbour {at} lay {report.distances[at, step]:.9g} away, "
            f"above the proved sensitivity {proved[step]:.9g}: a premise of the proof fails here"
        )
    return report

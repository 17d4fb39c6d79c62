"""Each class's own risk on the sample."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.devices import spread, spread_rounds
from stable_priors._util.refusals import NotApplicable
from stable_priors.certificate.certificate import ClassRisk, Risk
from stable_priors.data.sample import Sample
from stable_priors.data.shards import held
from stable_priors.descent.chunks import chunk_size
from stable_priors.distributions.protocols import Posterior
from stable_priors.evaluation.predictors.protocol import require_ours
from stable_priors.evaluation.risk import (
    Measurement,
    draws_at_once,
    require_keys,
    rounded,
    score_row,
    value_at,
)
from stable_priors.models.tasks import Task
from stable_priors.priors.prior import Prior

_FEWEST_DRAWS = 10_000  # for each class, unless fewer are asked for in all


class ByClass(NamedTuple):
    """A sample's rows, sorted by class."""

    order: Any
    starts: Any
    counts: Any

    @classmethod
    def of(cls, y: Any, classes: int) -> Self:
        counts = np.bincount(np.asarray(y, np.intp), minlength=classes).astype(np.int32)
        return cls(
            np.argsort(y, kind="stable").astype(np.int32), np.cumsum(counts, dtype=np.int32) - counts, counts
        )

    def rows(self, key: jax.Array, classes: jax.Array) -> jax.Array:
        """Pick a row of each of these classes, uniformly at random."""
        return self.order[
            self.starts[classes] + jax.random.randint(key, classes.shape, 0, self.counts[classes])
        ]


def require_classes(task: Task, sample: Sample) -> None:
    if sample.rows is not sample:
        raise NotApplicable(
            "per_class cannot go with groups, since one group may hold rows of several classes"
        )
    if not task.classes or task.targets:
        raise NotApplicable("per_class needs one class label for each example")


def require_per_class(task: Task, sample: Sample, prior: Prior) -> None:
    require_classes(task, sample)
    require_ours(prior, "per_class")
    prior.rule().for_class(prior.m)


def class_risks(
    task: Task, sample: Sample, posterior: Posterior, draws: int, key: jax.Array
) -> tuple[ClassRisk, ...]:
    """Score each draw on one random row of every class. A fixed predictor is scored on them all."""
    index, made = ByClass.of(sample.y, task.classes), None
    if posterior.is_fixed:
        losses = spread(score_row, sample, task, posterior, key, None, width=chunk_size(task))
        means = np.bincount(sample.y, losses, task.classes) / np.maximum(index.counts, 1)
    else:
        made = posterior.draws_in_blocks(task, draws) or max(draws // task.classes, min(draws, _FEWEST_DRAWS))
        require_keys(made)
        width = max(min(draws_at_once(task, posterior), chunk_size(task) // task.classes), 1)
        shared = task, held(sample), posterior.prepared(task), key, index
        rounds = spread_rounds(
            _score_classes, np.arange(made, dtype=np.uint32), *shared, width=width, label="Classes"
        )
        means = sum(losses.sum(0, dtype=np.float64) for losses in rounds) / made
    return tuple(
        ClassRisk(m, rounded(Measurement(mean, made)) if m else Risk(1.0))
        for m, mean in zip(index.counts.tolist(), means.tolist(), strict=True)
    )


@jax.default_matmul_precision("highest")
def _score_classes(
    number: jax.Array, task: Task, sample: Sample, posterior: Any, key: jax.Array, index: ByClass
) -> jax.Array:
    """The classes share the draw. Their bounds are joined by a union, which needs no independence."""
    weights_key, rows_key = jax.random.split(jax.random.fold_in(key, number))
    batch = sample.take(index.rows(rows_key, jnp.arange(task.classes)))
    return jax.vmap(lambda x, y: value_at(None, task, posterior, weights_key, x, y))(*batch)

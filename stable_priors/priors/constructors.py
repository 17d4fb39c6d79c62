"""The ways to make a prior. Each enforces what its rule assumes, and seals the prior with its sample.

They work under `jit` and `vmap`. A `centre` function returns a displacement from the initial weights.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.checksums import checksum, is_traced
from stable_priors._runtime.keys import permutations
from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.shapes import checking
from stable_priors._runtime.weights import Weights, are_positive, stack
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.arguments import FEWEST_EXAMPLES
from stable_priors.bounds.numerics import check_count, check_non_negative, check_positive, namespace
from stable_priors.certificate import Premise
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.models.tamed import clipped, linearised, require_exact_loss
from stable_priors.models.tasks import Task
from stable_priors.priors.grounds import Stable, Unseen
from stable_priors.priors.ladder import Ladder
from stable_priors.priors.prior import Prior, resealed, sealed
from stable_priors.settings.parsing import parse
from stable_priors.settings.tables import DescentSettings
from stable_priors.stability.centres import (
    Centre,
    claimed_centre,
    proved_centres,
    shard_mean,
    shard_rows,
)

CentreOf = Callable[[Sample], Weights | Gaussian]
# From rows[fold, position] to any number of candidates, each with one centre for each fold, stacked.
Fit = Callable[[Any], Iterable[Weights | Gaussian]]
Choices = float | Ladder

OWN_FIT = Premise("own-fit", "stated", "the prior's fit reads no example of the sample but those it is given")
_UNSEEN = Premise("unseen", "proved", "the prior has not seen the examples counted")
_UNSEEN_FOLDS = Premise("unseen-folds", "proved", "each fold's prior was built without it")


@off_mesh
def data_free(task: Task, sample: Sample, *, sigma: Choices) -> Prior:
    """Return a Gaussian prior around the initial weights.

    Args:
        task: What is trained.
        sample: The examples that the bound will count.
        sigma: The standard deviation, or a `Ladder` of them for training to choose from.
    """
    check_count(FEWEST_EXAMPLES, examples=sample.size)
    centres = jax.tree.map(lambda leaf: np.zeros((1, *leaf.shape), np.float32), task.initial)
    (prior,) = _issued([centres], Unseen((sample.size,), (_UNSEEN,)), sample)
    return on_grid(prior, sigma)


@off_mesh
def unseen(
    centre: CentreOf,
    sample: Sample,
    *,
    folds: int = 2,
    sigma: Choices = 1.0,
    scale: Choices = 1.0,
    seed: Any = 0,
) -> Prior:
    """Return a cross-fitted prior: a Gaussian for each fold, around a centre that has not seen that fold.

    Args:
        centre: Is given the examples outside one fold, and returns a displacement. It may instead return a
            `Gaussian` of a displacement and standard deviations, which sigma then multiplies.
        sample: The examples that the bound will count.
        folds: How many parts to cut them into, by a permutation that ignores the data.
        sigma: The standard deviation, or a `Ladder` of them for training to choose from.
        scale: What multiplies the centres, or a `Ladder` of such numbers.
        seed: Fixes the folds.
    """
    check_count(2, folds=folds)
    (prior,) = fold_priors(_each(centre, sample), sample, folds, seed, (OWN_FIT,))
    return on_grid(prior, sigma, scale)


@off_mesh
def split(
    centre: CentreOf,
    sample: Sample,
    *,
    fraction: float = 0.5,
    sigma: Choices = 1.0,
    scale: Choices = 1.0,
    seed: Any = 0,
) -> Prior:
    """Return a Gaussian prior whose centre is trained on some examples, which the bound then leaves out.

    Args:
        centre: As for `unseen`.
        sample: All the examples. Give the trainer and `assess` the same, and they count the right ones.
        fraction: The part that `centre` is given.
        sigma: As for `unseen`.
        scale: As for `unseen`.
        seed: Fixes the split.
    """
    (prior,) = split_priors(_each(centre, sample), sample, fraction, seed, (OWN_FIT,))
    return on_grid(prior, sigma, scale)


@off_mesh
def stable(
    centre: CentreOf, sample: Sample, *, sensitivity: float, sigma: Choices, scale: Choices = 1.0
) -> Prior:
    """Return a Gaussian prior around a centre that has seen the whole sample. Its bound is an estimate.

    Args:
        centre: Is given the sample, and returns a displacement.
        sample: The examples that the bound will count.
        sensitivity: Your claim of how far one example can move the centre, as a Euclidean distance.
        sigma: As for `unseen`.
        scale: As for `unseen`.
    """
    if not is_traced(sensitivity):
        check_non_negative(sensitivity=sensitivity)
    (prior,) = stable_priors([claimed_centre(centre(sample), sensitivity, sample.size)], sample, (OWN_FIT,))
    return on_grid(prior, sigma, scale)


@off_mesh
def proved(
    task: Task,
    sample: Sample,
    *,
    steps: int,
    learning_rate: float,
    sigma: Choices,
    scale: Choices = 1.0,
    clip: float = 1.0,
    batch_size: int | None = None,
    weight_decay: float = 0.0,
    seed: int = 0,
) -> Prior:
    """Return the paper's prior: a Gaussian around gradient descent on the sample, with a proved sensitivity.

    Under `jit` or `vmap` a single step has the plain radius, since the sharper one needs float64.

    Args:
        task: What is trained. A network is clipped for one step, and linearised for more.
        sample: The examples that the bound will count.
        steps: Of plain gradient descent.
        learning_rate: Their size. For several steps, one that no proof covers is refused.
        sigma: As for `unseen`.
        scale: As for `unseen`.
        clip: For a network, the norm to which each example's gradient or Jacobian is cut.
        batch_size: By default, the whole sample.
        weight_decay: On every weight.
        seed: Fixes the batches.
    """
    task.require_fits(sample)
    require_exact_loss(task)
    _require_numbers(steps=steps, learning_rate=learning_rate, weight_decay=weight_decay, clip=clip)
    check_positive(clip=clip)
    how = {"steps": steps, "learning_rate": learning_rate, "weight_decay": weight_decay}
    descent = Descent.plan(parse(DescentSettings, how | {"batch_size": batch_size}), sample.size, seed)
    centres = proved_centres(provable(task, steps, clip), sample, descent, [steps])
    (prior,) = stable_priors(centres, sample, task.premises)
    prior = replace(prior, seal=prior.seal + task.breach())  # the proof is about the task as it was made
    return on_grid(prior, sigma, scale)


@off_mesh
def shards(
    centre: CentreOf,
    sample: Sample,
    *,
    shards: int,
    clip: float,
    sigma: Choices,
    scale: Choices = 1.0,
    seed: Any = 0,
) -> Prior:
    """Return a Gaussian prior around the mean of centres from disjoint shards, each cut to norm `clip`.

    Args:
        centre: Is given one shard, and returns a displacement. It may train in any way.
        sample: The examples that the bound will count.
        shards: How many equal parts to cut them into.
        clip: The norm to which each shard's displacement is cut.
        sigma: As for `unseen`.
        scale: As for `unseen`.
        seed: Fixes the shards.
    """
    _require_numbers(shards=shards, clip=clip)
    check_positive(clip=clip)
    (trained,) = _each(centre, sample)(shard_rows(sample.size, shards, seed))
    (mean,) = shard_mean([jax.tree.map(lambda leaf: leaf[:, None], trained)], shards, clip)
    (prior,) = stable_priors([mean], sample, (OWN_FIT,))
    return on_grid(prior, sigma, scale)


def fold_priors(
    fit: Fit, sample: Sample, folds: int, seed: Any, stated: tuple[Premise, ...] = ()
) -> list[Prior]:
    """Hand `fit` only the rows outside each fold, equally many for each."""
    if (m := sample.size) < folds * FEWEST_EXAMPLES:
        raise NotApplicable(
            f"prior.folds is {folds}, but {m} examples do not give each fold {FEWEST_EXAMPLES}"
        )
    (order,) = permutations(seed, "folds", m)
    sizes = tuple(len(range(fold, m, folds)) for fold in range(folds))
    grounds, xp = Unseen(sizes, (*stated, _UNSEEN_FOLDS), order=order), namespace(order)
    parts = grounds.folds()
    outside = [xp.concatenate(parts[:fold] + parts[fold + 1 :])[: m - max(sizes)] for fold in range(folds)]
    return _issued(fit(xp.stack(outside)), grounds, sample)


def split_priors(
    fit: Fit, sample: Sample, fraction: float, seed: Any, stated: tuple[Premise, ...] = ()
) -> list[Prior]:
    """Hand `fit` a fraction of the rows, picked without looking at them, and count the rest."""
    given = round(fraction * sample.size)
    if given < 1 or sample.size - given < FEWEST_EXAMPLES:
        raise NotApplicable(
            f"prior.fraction {fraction} leaves {given} rows for the prior "
            f"and {sample.size - given} for the bound"
        )
    (order,) = permutations(seed, "split", sample.size)
    spare, counted = (namespace(order).sort(part) for part in (order[:given], order[given:]))
    return _issued(fit(spare[None]), Unseen((len(counted),), (*stated, _UNSEEN), rows=counted), sample)


def stable_priors(centres: Iterable[Centre], sample: Sample, stated: tuple[Premise, ...] = ()) -> list[Prior]:
    """Put a prior around each centre that has seen all of S, and carry over its sensitivity."""
    check_count(FEWEST_EXAMPLES, examples=sample.size)
    priors, imprint = [], checksum(sample)
    for centre in centres:
        if isinstance(centre.displacement, Gaussian):
            raise ValueError(
                "a stable prior's variances may not depend on the sample, so return only a centre"
            )
        grounds = Stable((sample.size,), centre.sensitivity, centre.radius, (*stated, centre.premise))
        priors.append(sealed(Prior(stack([centre.displacement]), 1.0, grounds, 1), imprint))
    return priors


def provable(task: Task, steps: int, clip: float) -> Task:
    """A convex task serves any number of steps. A network is clipped for one, and linearised for more."""
    return task if task.convexity else (clipped if steps <= 1 else linearised)(task, clip)


def on_grid(prior: Prior, sigma: Choices, scale: Choices = 1.0) -> Prior:
    """Open the widths and scales that training may choose from, and count them among the candidates."""
    sigmas, scales = (one if isinstance(one, Ladder) else Ladder.fixed(one) for one in (sigma, scale))
    if np.ndim(sigmas.lowest) or np.ndim(scales.lowest):
        raise ValueError("sigma and scale must each be one number or a Ladder")
    if not is_traced((sigmas, scales)):
        check_positive(sigma=sigmas.lowest, scale=scales.lowest)
    middle, count = sigmas.rung(sigmas.count // 2), sigmas.count * scales.count
    opened = replace(prior, sigma=middle, sigmas=sigmas, scales=scales, grounds=prior.grounds.widened(count))
    return one_of(resealed(prior, opened), count)


def one_of(prior: Prior, others: int) -> Prior:
    """Pay for a further choice among this many."""
    return resealed(prior, replace(prior, candidates=prior.candidates * others))


def _require_numbers(**numbers: Any) -> None:
    if traced := [name for name, number in numbers.items() if is_traced(number)]:
        raise ValueError(f"a proof reads {traced[0]}, so it cannot be traced; scale and sigma can")


def _each(centre: CentreOf, sample: Sample) -> Fit:
    def is_whole(value: Any) -> bool:  # a sample that lay on a mesh comes here as a copy
        is_alike = isinstance(value, Sample) and not is_traced((value, sample)) and value.size == sample.size
        return value is sample or (is_alike and np.array_equal(checksum(value), checksum(sample)))

    if inspect.isfunction(centre):
        named = inspect.getclosurevars(centre)
        if whole := [name for name, value in {**named.globals, **named.nonlocals}.items() if is_whole(value)]:
            raise ValueError(
                f"the centre refers to `{whole[0]}`, the whole sample, and may read only the part that it is "
                "given; if it needs a size or a shape, take that out beforehand"
            )

    def fit(rows: Any) -> list[Weights | Gaussian]:
        whole = jax.tree.map(jnp.asarray, sample) if is_traced(rows) else sample
        return [stack([centre(whole.subset(part)) for part in rows])]

    return fit


def _issued(candidates: Iterable[Weights | Gaussian], grounds: Unseen, sample: Sample) -> list[Prior]:
    priors, imprint = [], checksum(sample)
    for centres in candidates:
        centres, widths = _with_widths(centres) if isinstance(centres, Gaussian) else (centres, None)
        priors.append(sealed(Prior(centres, 1.0, grounds, 1, widths=widths), imprint))
    return priors


def _with_widths(stacked: Gaussian) -> tuple[Weights, Weights]:
    def widened(centres: Any, widths: Any) -> Any:
        xp = namespace(centres, widths)
        widths = xp.asarray(widths, np.float32)
        return xp.broadcast_to(
            widths.reshape(widths.shape + (1,) * (centres.ndim - widths.ndim)), centres.shape
        )

    with checking("the standard deviations that the prior's centre returned"):
        widths = jax.tree.map(widened, stacked.mean, stacked.scale)
    if not is_traced(widths) and not are_positive(widths):
        raise ValueError(
            "the standard deviations that the prior's centre returned must be positive and finite"
        )
    return stacked.mean, widths

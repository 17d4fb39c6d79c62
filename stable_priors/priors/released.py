"""The constructor of a trajectory prior. It cuts the folds, and seals the leak with the weights."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.checksums import checksum, is_tracing
from stable_priors._runtime.devices import spread
from stable_priors._runtime.keys import permutations, stream
from stable_priors._runtime.weights import stack
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.arguments import FEWEST_EXAMPLES
from stable_priors.certificate import Premise
from stable_priors.data.images import deform, require_grey_images
from stable_priors.data.sample import Sample
from stable_priors.data.trees import Tree
from stable_priors.models.tasks import Task
from stable_priors.priors.grounds import Released
from stable_priors.priors.prior import Prior, sealed
from stable_priors.trajectory.plan import Plan
from stable_priors.trajectory.survey import Slice
from stable_priors.trajectory.walk import Trajectory, Walk

_COPIES = 16  # deformed, of each set-aside image
_DEFORMED_AT_ONCE = 1024

_MEASURED_LEAK = Premise(
    "leak", "proved", "the prior sees the examples counted only through noisy releases, whose leak is paid"
)
_SEED = Premise("seed", "stated", "the seed of the releases' noise was not picked by results, or is paid for")
_OWN_OPTIMISER = Premise("own-optimiser", "stated", "the optimiser reads nothing but what it is given")


def cut_slice(sample: Sample, count: int, seed: int) -> tuple[Sample, NDArray[Any]]:
    """Return the rows of `count` examples that are picked without looking, and where the others stand."""
    if sample.size - count < FEWEST_EXAMPLES:
        raise NotApplicable(
            f"a slice of {count} leaves too few of the {sample.size} examples; lower trajectory.set_aside"
        )
    (order,) = permutations(seed, "slice", sample.size)
    return sample.subset(order[:count]).rows, np.sort(order[count:])


def deformed(images: Any, as_inputs: Callable[[Any], Tree], distance: float, seed: int) -> Tree:
    """Return copies of the set-aside images, as the task takes them, stacked as [copy, image]."""
    require_grey_images(getattr(images, "shape", ())[1:], "trajectory.consistency")
    images = np.asarray(images, np.float32)
    keys = jax.random.key_data(jax.random.split(stream(seed, "deformations"), (_COPIES, len(images))))
    copies = (spread(_deform, (images, one), distance, width=_DEFORMED_AT_ONCE) for one in np.asarray(keys))
    return stack([as_inputs(copy) for copy in copies])


def _deform(item: tuple[jax.Array, jax.Array], distance: float) -> jax.Array:
    return deform(item[0], jax.random.wrap_key_data(item[1], impl="threefry2x32"), distance)


def released_prior(
    task: Task,
    sample: Sample,
    rows: NDArray[Any] | None,
    aside: Slice,
    plan: Plan,
    folds: int,
    seed: int,
    stored: NDArray[np.float32] | None = None,
) -> tuple[Prior, Trajectory]:
    """Return a prior of unit width around a trajectory on these `rows`, or all. `aside` is not among them.

    Given `stored` releases, it follows those, and the caller must check the trajectory's `mismatch`.
    """
    counted = np.arange(sample.size) if rows is None else rows
    if (m := len(counted)) < max(folds, FEWEST_EXAMPLES):
        raise NotApplicable(f"prior.folds is {folds}, and there are only {m} examples")
    (order,) = permutations(seed, "folds", m)
    walk = Walk(
        task, sample, [np.sort(counted[order[fold::folds]]) for fold in range(folds)], aside, plan, seed
    )
    made = walk.take() if stored is None else walk.retrace(stored)
    premises = (
        _MEASURED_LEAK,
        _SEED,
        *task.premises,
        *[_OWN_OPTIMISER] * (not isinstance(plan.optimiser, str)),
    )
    # A float32 above the sum, so that a trip to a device and back cannot lower it.
    leak = float(np.nextafter(np.float32(made.leak), np.float32(np.inf))) if made.leak else 0.0
    prior = Prior(stack([made.displacement]), 1.0, Released((m,), leak, folds, premises, rows), 1)
    return sealed(prior, checksum(sample) + task.breach()), made


def require_untraced(*values: Any) -> None:
    if is_tracing(values):
        raise ValueError("a trajectory sums its leak on the host, so make it outside jit and vmap")

"""Langford and Caruana's posterior (2001), whose widths come from perturbing each trained weight."""

from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.special import ndtri

from stable_priors._runtime.keys import stream
from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.shapes import checking
from stable_priors._runtime.weights import Weights, add, flatten, squared_norm
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.numerics import check_count, check_probability
from stable_priors.certificate import Budget
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.point import Point
from stable_priors.evaluation.assessment import require_matching
from stable_priors.evaluation.risk import exact_risk, monte_carlo_risk
from stable_priors.models.tasks import Task
from stable_priors.priors.prior import Prior

_NOISE = ndtri((np.arange(32) + 0.5) / 32).astype(np.float32)  # quantiles, in place of normal draws
_DOUBLINGS, _BISECTIONS = 16, 8  # so a width is found to within a sixteenth of a doubling
_MULTIPLIERS = 2 ** (np.arange(-32, 9, dtype=np.float32) / 4)
_DRAWS = 4096  # that score each multiplier


@off_mesh
def perturbed(
    task: Task,
    sample: Sample,
    prior: Prior,
    mean: Weights,
    *,
    rise: float = 0.05,
    delta: float = 0.05,
    searched: int = 1,
    seed: Any = 0,
) -> tuple[Prior, Gaussian]:
    """Put a posterior around trained weights with no gradient, and return what a trainer's `finish` does.

    Each weight gets the standard deviation at which noise on it alone raises the empirical risk by `rise`,
    or the norm of all the weights if that is less. The bound then chooses one multiplier for those widths,
    and the prior's rung. Nothing here can make a certificate false.

    It makes 256 passes over the sample for each weight, so it suits small models.

    Args:
        task: The model and its loss.
        sample: The sample that the prior was made for.
        prior: From a constructor in `sp.priors`.
        mean: The trained weights, as a displacement. They may have seen the whole sample.
        rise: How far one weight's noise may raise the empirical risk.
        delta: The confidence that the certificate will have.
        searched: As it will be given to `assess`.
        seed: Fixes the draws that choose the multiplier.
    """
    require_matching(task, sample, prior)
    with checking("mean"):
        chex.assert_trees_all_equal_shapes(mean, task.initial)
    check_probability(rise=rise)
    check_count(1, searched=searched)
    if not 0 < np.linalg.norm(flatten(add(task.initial, mean))) < np.inf:
        raise ValueError("mean must give weights that are finite, and not all 0")
    if not prior.accepts(Gaussian(mean, mean)):
        raise NotApplicable(f"a prior of the family {prior.family.name} takes no Gaussian posterior")
    counted, rule, key = prior.grounds.counted(sample), prior.rule(), stream(seed, "perturbation")
    log_delta = Budget(delta, searched).log_delta(rule, prior.candidates)
    posterior = Gaussian(mean, _widths(task, counted, mean, rise))
    bounds = np.nan_to_num(_bounds(task, counted, prior, posterior, key, log_delta), nan=np.inf)
    multiplier, rung = np.unravel_index(bounds.argmin(), bounds.shape)
    chosen = jax.device_get(_widened(posterior, _MULTIPLIERS[multiplier]))
    return prior.on_rungs(rung, prior.ladders[1].count // 2), chosen


@jax.jit
def _widths(task: Task, sample: Sample, mean: Weights, rise: float) -> Weights:
    flat, unravel = ravel_pytree(mean)
    widest = jnp.sqrt(squared_norm(add(task.initial, mean)))

    def risk(index: Any, move: Any) -> jax.Array:
        moved = Point(unravel(flat.at[index].add(move)))
        return jnp.asarray(exact_risk(task, sample, moved))

    limit = risk(0, 0.0) + rise

    def width(index: jax.Array) -> jax.Array:
        def bisect(halvings: jax.Array, step: Any) -> tuple[jax.Array, None]:
            noisy = jax.vmap(risk, (None, 0))(index, widest * 2 ** (step - halvings) * _NOISE).mean()
            return jnp.where(noisy <= limit, halvings - step, halvings), None

        steps = _DOUBLINGS / 2 ** np.arange(1, _BISECTIONS + 1, dtype=np.float32)
        return widest / 2 ** jax.lax.scan(bisect, jnp.float32(_DOUBLINGS), steps)[0]

    return unravel(jax.lax.map(width, jnp.arange(flat.size)))


@partial(jax.jit, static_argnames="log_delta")
def _bounds(
    task: Task, sample: Sample, prior: Prior, posterior: Gaussian, key: jax.Array, log_delta: float
) -> jax.Array:
    """Estimate the bound at each multiplier and each rung of the prior's width."""
    sigmas, scales = prior.ladders

    def on_every_rung(multiplier: jax.Array) -> jax.Array:
        widened = _widened(posterior, multiplier)
        risk = monte_carlo_risk(task, sample, widened, _DRAWS, key).mean

        def bound(rung: jax.Array) -> jax.Array:
            at = prior.resized(sigmas.value(rung), scales.rung(scales.count // 2))
            return at.rule().score(risk, at.terms(at.posterior(widened), smooth=True), log_delta)

        return jax.vmap(bound)(jnp.arange(sigmas.count, dtype=jnp.float32))

    return jax.lax.map(on_every_rung, _MULTIPLIERS)


def _widened(posterior: Gaussian, multiplier: Any) -> Gaussian:
    return Gaussian(posterior.mean, jax.tree.map(lambda width: multiplier * width, posterior.scale))

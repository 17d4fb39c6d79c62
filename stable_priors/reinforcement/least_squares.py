"""Least-squares temporal differences (LSTD), pulled towards a prior by as much as the bound likes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize_scalar

from stable_priors._runtime.weights import Weights, add, flatten, size
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.models.tasks import Task
from stable_priors.priors.prior import Prior

_MOST_WEIGHTS = 2048
_ROWS_AT_ONCE = 4096
_LOG_RIDGES = (-25.0, 5.0)  # relative to the features' mean square


def least_squares_td(
    network: Task, sample: Sample, largest: float, prior: Prior, log_delta: float
) -> Gaussian:
    """Return the posterior with the least bound on the unclipped loss, among one for each ridge r.

    With features phi, their temporal differences psi, and the errors e at the prior's centre:

        (E phi psi' + r I) (mean - centre) = E phi e,        variances = sigma^2 r / (r + E psi^2)
    """
    if (count := size(network.initial)) > _MOST_WEIGHTS:
        raise ValueError(f"{count:,} weights are too many for least squares, so use train")
    centre, counted = jax.tree.map(lambda leaf: leaf.mean(0), prior.centres), prior.grounds.counted(sample)
    chunks = np.array_split(np.arange(counted.size), -(-counted.size // _ROWS_AT_ONCE))
    sums = (np.asarray(_moments(network, centre, counted.take(rows), largest), np.float64) for rows in chunks)
    cross, squares = sum(sums, np.zeros(())) / counted.size
    unravel, curvature = ravel_pytree(centre)[1], np.diag(squares)[:-1]

    def posterior(log_ridge: float) -> tuple[Gaussian, float]:
        ridge = np.exp(log_ridge) * (curvature.mean() + 1e-30)
        move = np.linalg.solve(cross[:-1, :-1] + ridge * np.eye(count), cross[:-1, -1])
        variances, errors = prior.sigma**2 * ridge / (ridge + curvature), np.append(-move, 1)
        parts = (unravel(jnp.float32(part)) for part in (flatten(centre) + move, np.sqrt(variances)))
        return Gaussian(*parts), float(np.clip(errors @ squares @ errors + variances @ curvature, 0, 1))

    def bound(log_ridge: float) -> float:
        gaussian, risk = posterior(log_ridge)
        return float(prior.rule().bound(risk, prior.exact_terms(prior.posterior(gaussian)), log_delta))

    return posterior(minimize_scalar(bound, bounds=_LOG_RIDGES, options={"xatol": 0.05}).x)[0]


@jax.jit
@jax.default_matmul_precision("highest")
def _moments(network: Task, centre: Weights, rows: Sample, largest: float) -> jax.Array:
    """Sum (phi, e) (psi, e)' and (psi, e) (psi, e)' over the rows, in units of the largest value."""

    def linearised(state: Any) -> tuple[jax.Array, jax.Array]:
        of_weights = jax.value_and_grad(lambda weights: network.apply(weights, state)[0] / largest)
        value, slope = of_weights(add(network.initial, centre))
        return value, ravel_pytree(slope)[0]

    (first, phi), (last, following) = (jax.vmap(linearised)(rows.x[end]) for end in ("first", "last"))
    errors = rows.y + rows.x["discount"] * last - first
    psi = jnp.column_stack([phi - rows.x["discount"][:, None] * following, errors])
    return jnp.stack([jnp.column_stack([phi, errors]).T @ psi, psi.T @ psi])

"""Each stated sensitivity against the largest that any pair of neighbours reaches, on small cases."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, product

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from stable_priors._runtime.devices import spread
from stable_priors._util.optional import known
from stable_priors.bounds import gaussian_epsilon, gaussian_l1, gibbs_epsilon, gibbs_log_eta
from stable_priors.bounds.categorical import gibbs, l1_distance, max_divergence
from stable_priors.bounds.numerics import Real
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Role
from stable_priors.data.sample import Sample
from stable_priors.descent.plain import Descent, trajectory
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.grid import OnGrid, grid_epsilon, grid_kl, grid_log_eta
from stable_priors.distributions.laplace import laplace_epsilon, laplace_kl
from stable_priors.models.tasks import Task, build_task
from stable_priors.settings.tables import DescentSettings, ModelSettings
from stable_priors.stability.proved import proved_sensitivity

M = 8
_EVERY = f"all samples, m = {M}"


def check(plan: Plan) -> Iterator[Comparison]:
    yield from _gibbs()
    yield _coins()
    yield from _gaussian()
    yield from _laplace_and_grid()
    yield from _descent()


def neighbouring(points: int, m: int = M) -> tuple[Real, Real, Real]:
    """Return every sample of m of the points, up to order, and the indices of each pair of neighbours."""
    samples = np.array(list(combinations_with_replacement(range(points), m)))
    counts = np.eye(points)[samples].sum(1)
    first, second = np.nonzero(np.abs(counts[:, None] - counts).sum(-1) == 2)
    return samples, first, second


def _gibbs(g: float = 3.0) -> Iterator[Comparison]:
    table = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 1], [0.5, 0, 0]])
    samples, first, second = neighbouring(len(table))
    priors = np.exp(gibbs(table[samples].mean(1), g))
    largest = float(max_divergence(priors[first], priors[second]).max())
    yield Comparison("Gibbs epsilon", _EVERY, gibbs_epsilon(g, M), largest)
    yield Comparison("Gibbs -ln eta", _EVERY, -gibbs_log_eta(g, math.log(3)), -math.log(priors.min()))
    yield Comparison("Gibbs epsilon / 100", _EVERY, gibbs_epsilon(g, M) / 100, largest, role="control")


def _coins(epsilon: float = 0.4, points: int = 4, m: int = 2) -> Comparison:
    samples, first, second = neighbouring(points, m)
    chances = np.where(np.eye(points)[samples].any(1), expit(-epsilon), 0.5)[:, None]
    priors = np.where(list(product((0, 1), repeat=points)), chances, 1 - chances).prod(-1)
    largest = float(max_divergence(priors[first], priors[second]).max())
    return Comparison("tilted coins epsilon", f"all samples, m = {m}", epsilon, largest)


def _gaussian(u: float = 0.5, gamma: float = 1e-3) -> Iterator[Comparison]:
    """Only the direction in which the centre moves matters. It is cut into narrow cells."""
    borders = np.concatenate([[-np.inf], np.linspace(-6, 6, 12_001), [np.inf]])
    p, q = (np.diff(norm.cdf(borders, centre)) for centre in (0, u))
    problem = f"narrow cells, u = {u}"
    yield Comparison("Gaussian l1", problem, gaussian_l1(u, 1.0), float(l1_distance(p, q)), 2)
    stated = gaussian_epsilon(u, 1.0, math.log(gamma))
    yield Comparison("Gaussian epsilon", problem, stated, float(max_divergence(p, q, gamma)))


def _laplace_and_grid(u: float = 2.0) -> Iterator[Comparison]:
    """Read each prior's density off its KL to narrow posteriors, as its centre crosses the box."""
    centres = np.arange(-40, 40, u / math.sqrt(2))[:, None] * np.ones(2)
    probes = [
        Gaussian({"w": np.array(w)}, {"w": np.float64(1e-6)}) for w in product((-32.0, 0.0, 32.0), repeat=2)
    ]

    def surprises(kl: Callable[..., Real], posteriors: list[Gaussian] | list[OnGrid]) -> Real:
        return np.array([[kl(q, {"w": centre[None]}, 1.0) for q in posteriors] for centre in centres])

    laplace, grid = surprises(laplace_kl, probes), surprises(grid_kl, [OnGrid(q, 1.0) for q in probes])
    problem = f"two weights, u = {u}"
    yield Comparison(
        "Laplace epsilon", problem, laplace_epsilon(u, 2), float(np.abs(np.diff(laplace, axis=0)).max())
    )
    yield Comparison("grid epsilon", problem, grid_epsilon(u, 2), float(np.abs(np.diff(grid, axis=0)).max()))
    yield Comparison("grid -ln eta", problem, -grid_log_eta(2), float(grid.max()))


def _descent() -> Iterator[Comparison]:
    """Train the linear head on every sample from three inputs and two labels."""
    inputs = np.array([[1, 0], [0.6, 0.8], [-1, 0]], np.float32)
    points = Sample(np.repeat(inputs, 2, axis=0), np.tile(np.arange(2, dtype=np.int32), 3))
    task = build_task(ModelSettings(bias=0), (2,), 2, seed=0)
    for name, decay in (("", 0.0), (", with decay", 0.2)):
        descent = Descent.plan(DescentSettings(4, 2.0, weight_decay=decay), M, seed=0)
        yield from against_every_neighbour(task, points, descent, M, name)


def against_every_neighbour(
    task: Task, points: Sample, descent: Descent, m: int, name: str, control: Task | None = None
) -> Iterator[Comparison]:
    """Hold the task's proved sensitivity against its own descents, or against those of a `control`."""
    (samples, first, second), at = neighbouring(points.size, m), np.array([1, descent.steps])
    (moved,) = spread(trajectory, samples, control or task, points, descent, at, width=len(samples)).values()
    apart = np.linalg.norm((moved[first] - moved[second]).reshape(len(first), len(at), -1), axis=-1)
    proved = known(proved_sensitivity(task, descent, m))
    role: Role = "control" if control else "certified"
    for steps, actual in zip(at, apart.max(0), strict=True):
        statement, problem = f"Delta after step {steps}{name}", f"all samples, m = {m}"
        yield Comparison(statement, problem, float(proved[steps - 1]), float(actual), role=role)

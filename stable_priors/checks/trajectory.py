"""The trajectory prior: one release with a known answer, and then a small network on finite populations."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.keys import generator
from stable_priors._runtime.weights import stack
from stable_priors._util.progress import track
from stable_priors.certificate import Certificate
from stable_priors.checks import one_release
from stable_priors.checks.clean_walk import CleanWalk
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage
from stable_priors.checks.trained import FEWEST_SAMPLES, coverage, true_risk
from stable_priors.data.features import default_set_aside
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.point import Point, PointFamily
from stable_priors.evaluation.assessment import assess
from stable_priors.models.tasks import Task, build_task
from stable_priors.priors.grounds import Released
from stable_priors.priors.prior import Prior
from stable_priors.priors.released import cut_slice, released_prior
from stable_priors.priors.trajectories import trajectory
from stable_priors.settings.tables import ModelSettings
from stable_priors.trajectory.plan import Plan as Steps
from stable_priors.trajectory.survey import Slice

EXAMPLES = 200
POINTS = 4096
INPUTS = 32
HIDDEN = 32
_SEPARATION = 1.0  # of each class's mean from 0, in standard deviations
_WIDTH = 0.03  # of the Gaussian ending
_DRAWS = 2000
# The control must memorise whatever the defaults are, so random labels have settings of their own.
_FOLDS = 4
_MEMORISING = Steps(steps=16, learning_rate=0.4, noise=2.0, directions=200.0, output_clip=0.5, reach=1.0)


def check(plan: Plan) -> Iterator[Coverage | Comparison]:
    yield from one_release.check(plan)
    yield from two_clouds(plan)
    yield from random_labels(plan)


def two_clouds(plan: Plan) -> Iterator[Coverage]:
    """Train with the default settings, and certify the last weights and a Gaussian around them."""
    task, y = _network(plan), np.arange(POINTS, dtype=np.int32) % 2
    shift = np.outer(2 * y - 1, np.full(INPUTS, _SEPARATION / INPUTS**0.5)).astype(np.float32)
    population, problem = Sample(_points(plan) + shift, y), "two clouds"
    widths = jax.tree.map(lambda _: np.float32(_WIDTH), task.initial)
    certificates: dict[str, list[Certificate]] = {"fixed": [], "Gaussian": []}
    true_risks: dict[str, list[float]] = {"fixed": [], "Gaussian": []}
    for sample, seed in samples(plan, population, problem, plan.pipeline_repeats // 2):
        wide = trajectory(task, sample, sigma=_WIDTH, seed=seed)
        last = wide.at_centre()
        endings: dict[str, tuple[Prior, Point | Gaussian]] = {
            "fixed": (replace(wide, family=PointFamily()), last),
            "Gaussian": (wide, Gaussian(last.mean, widths)),
        }
        for name, (prior, posterior) in endings.items():
            certificates[name].append(
                assess(task, sample, prior, posterior, delta=plan.delta, draws=_DRAWS, seed=seed)
            )
            true_risks[name].append(true_risk(task, population, posterior, seed))
    for name, made in certificates.items():
        yield coverage(f"trajectory, {name}", problem, "certified", made, true_risks[name])


def random_labels(plan: Plan) -> Iterator[Coverage]:
    """Each point occurs with both labels, so the true risk is 1/2. Only the noise stops memorisation."""
    population = Sample(np.repeat(_points(plan), 2, axis=0), np.arange(2 * POINTS, dtype=np.int32) % 2)
    task, problem, honest, broken = _network(plan), "random labels", [], []
    for sample, seed in samples(plan, population, problem, plan.pipeline_repeats // 4):
        cut, rows = cut_slice(sample, default_set_aside(EXAMPLES), seed)
        aside = Slice.of(task, cut)
        prior, _ = released_prior(task, sample, rows, aside, _MEMORISING, _FOLDS, seed)
        honest.append(_of_last_weights(task, sample, prior, plan.delta))
        made = CleanWalk(task, sample, np.array_split(rows, _FOLDS), aside, _MEMORISING, seed).take()
        prior = Prior(
            stack([made.displacement]), 1.0, Released((len(rows),), made.leak, _FOLDS, rows=rows), 1
        )
        broken.append(_of_last_weights(task, sample, prior, plan.delta))
    yield coverage("trajectory, fixed", problem, "certified", honest, 0.5)
    yield coverage("clean gradient", problem, "control", broken, 0.5)


def _of_last_weights(task: Task, sample: Sample, prior: Prior, delta: float) -> Certificate:
    return assess(task, sample, replace(prior, family=PointFamily()), prior.at_centre(), delta=delta)


def _network(plan: Plan) -> Task:
    return build_task(ModelSettings("mlp", hidden=(HIDDEN,)), (INPUTS,), 2, plan.seed)


def _points(plan: Plan) -> NDArray[np.float32]:
    return generator(plan.seed, "check trajectory's points").standard_normal((POINTS, INPUTS), np.float32)


def samples(plan: Plan, population: Sample, problem: str, count: int) -> Iterator[tuple[Sample, int]]:
    """Yield draws with replacement, each with its own seed."""
    source = generator(plan.seed, f"check {problem}")
    for _ in track(range(max(count, FEWEST_SAMPLES)), f"Samples, {problem}"):
        yield population.take(source.integers(population.size, size=EXAMPLES)), int(source.integers(2**32))

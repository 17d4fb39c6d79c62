"""The three PAC learners, inside their models and outside them, and the certificate of their outputs."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from stable_priors._runtime.keys import generator
from stable_priors.checks.pac_problems import Bernoulli, Harmonic, Problem, ReluProblem
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage, Role
from stable_priors.data.sample import Sample
from stable_priors.methods.learners import alphatron, alphatron_bound, certify, positive_relu, sphere_descent
from stable_priors.methods.learners.certifying import Learner, clipped_risk
from stable_priors.methods.learners.network import on_sphere
from stable_priors.methods.learners.rows import Array
from stable_priors.methods.learners.subspace import chow_matrix, top_subspace

Source = np.random.Generator

M = 40_000  # for the subspace and for Alphatron's bound
LIMIT_TOLERANCE = 0.1  # for finitely many units and rows
POPULATION, M_CERTIFIED = 2000, 200
CONTROL_DELTA = 0.05  # at a far smaller one, a misused bound is too loose to be caught


def check(plan: Plan) -> Iterator[Comparison | Coverage]:
    source = generator(plan.seed, "check pac")
    yield from _learning(source)
    yield from _subspace(source)
    yield from _contraction(source)
    yield from _alphatron_bound(source, plan.delta)
    yield from _certificates(source, plan)


def _learning(source: Source) -> Iterator[Comparison]:
    """Each learner removes three quarters of the squared error inside its model, and fails to outside it."""
    relu, sphere = partial(positive_relu, units=4), partial(sphere_descent, units=300)
    cases: list[tuple[str, str, Role, Problem, Callable[..., Any], int]] = [
        ("positive ReLU", "4 units", "certified", ReluProblem.random(source, 4), relu, M),
        ("positive ReLU", "mixed signs", "control", ReluProblem.cancelling(), relu, M),
        ("sphere descent", "x1 x2", "certified", Harmonic(2), sphere, 4000),
        ("sphere descent", "x1 x2 x3", "control", Harmonic(3), sphere, 4000),
        ("Alphatron", "degree 2", "certified", Bernoulli.product(), partial(alphatron, degree=2), 2000),
        ("Alphatron", "degree 1", "control", Bernoulli.product(), partial(alphatron, degree=1), 2000),
    ]
    for name, case, role, problem, learner, m in cases:
        eps = math.sqrt(problem.error(learner(*problem.draw(source, m))) / problem.scale)
        yield Comparison(f"{name} learns, eps", case, 0.5, eps, role=role)


def _subspace(source: Source) -> Iterator[Comparison]:
    """sum_i |a_i| ||w_i - Pi w_i||^2 <= 2 sqrt(2 pi) k e, which is false if the a_i differ in sign."""
    cases: list[tuple[str, Role, ReluProblem]] = [
        ("2 units", "certified", ReluProblem.random(source, 2)),
        ("mixed signs", "control", ReluProblem.cancelling()),
    ]
    for case, role, problem in cases:
        w, a = problem.target.directions, problem.target.coefficients
        estimate = chow_matrix(problem.draw(source, M))
        e = float(np.linalg.norm(estimate - (w.T * a) @ w / math.sqrt(2 * math.pi), 2))
        missed = np.abs(a) @ (1 - np.sum((w @ top_subspace(estimate, len(a)).T) ** 2, 1))
        stated = 2 * math.sqrt(2 * math.pi) * len(a) * e
        yield Comparison("weight off the subspace", case, stated, float(missed), np.abs(a).sum(), role)


def _contraction(source: Source) -> Iterator[Comparison]:
    for case, problem, steps in (("x1", Harmonic(1), 10), ("x1 x2", Harmonic(2), 81)):
        network = sphere_descent(*problem.draw(source, 10_000), steps=steps)
        gap = abs(math.sqrt(problem.error(network) / problem.scale) - problem.limit(steps))
        yield Comparison("eps, from its limit", f"{case}, {steps} steps", LIMIT_TOLERANCE, gap)


def _ramp(t: Array) -> Array:
    return np.clip(0.5 + t, 0, 1)


def _alphatron_bound(source: Source, delta: float) -> Iterator[Comparison]:
    """On the circle's four diagonal points the target varies enough for the bound to say something."""
    corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) / math.sqrt(2)
    chances, norm, steps = _ramp(0.9 * corners.prod(1)), 0.9 * math.sqrt(3 / 2), 100
    rows = source.integers(len(corners), size=2 * M)
    x, y = corners[rows], source.random(len(rows)) < chances[rows]
    cases: list[tuple[int, Role, float]] = [(2, "certified", delta), (1, "control", CONTROL_DELTA)]
    for degree, role, allowed in cases:
        predict = alphatron(x, y, degree=degree, steps=steps, link=_ramp, lipschitz=1, validation=0.5)
        stated = alphatron_bound(M, M, norm=norm, steps=steps, lipschitz=1, delta=allowed)
        error = float(np.mean((predict(corners) - chances) ** 2))
        yield Comparison("Alphatron's bound", f"exclusive or, degree {degree}", stated, error, 0.25, role)


def _certificates(source: Source, plan: Plan) -> Iterator[Coverage]:
    """Examples are uniform on a finite population, so the true risk is exact. No learner's model is true."""
    x = on_sphere(source, POPULATION, 30)
    population, cap = Sample(x, (source.random(POPULATION) < _ramp(x[:, 0])).astype(float)), 0.5
    learners: dict[str, Learner] = {
        "positive ReLU": partial(positive_relu, units=3, directions=16),
        "sphere descent": partial(sphere_descent, units=64, steps=100, learning_rate=200),
        "Alphatron": partial(alphatron, degree=2, steps=20),
    }

    def coverage(statement: str, name: str, role: Role, delta: float) -> Coverage:
        def found(sample: Sample) -> tuple[float, float, float]:
            learner = (lambda *_: learners[name](*sample)) if role == "control" else learners[name]
            result = certify(learner, *sample, cap=cap, held_out=0.5, delta=delta, independent=True)
            certificate = result.certificate
            return certificate.risk.mean, clipped_risk(result.predict, population, cap), certificate.bound

        samples = map(population.take, source.integers(POPULATION, size=(plan.pipeline_repeats, M_CERTIFIED)))
        return Coverage.of(statement, name, role, delta, *np.transpose(list(map(found, samples))))

    yield from (coverage("hold-out", name, "certified", plan.delta) for name in learners)
    yield coverage("hold-out, on rows that trained", "sphere descent", "control", CONTROL_DELTA)

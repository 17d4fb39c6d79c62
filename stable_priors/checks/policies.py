"""Reinforcement learning through the public stages, where the true return or value is known."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import expit
from scipy.stats import norm

from stable_priors import priors
from stable_priors._runtime.keys import generator
from stable_priors._runtime.weights import Weights
from stable_priors.checks import processes
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Comparison, Coverage, Role
from stable_priors.data.sample import Sample
from stable_priors.descent.public import descend
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.models.tasks import Task
from stable_priors.reinforcement import Bootstrap, episodes, logged, policy_evaluation
from stable_priors.reinforcement.policies import ReturnProblem
from stable_priors.reinforcement.values import PolicyEvaluation

_EXAMPLES, _DIMENSIONS, _DRAWS = 200, 400, 2000
_ROLLOUTS, _STEPS = 2000, 5
_WIDTH = 3.0  # of each prior on pure noise, in logits
_CONTROL = "sensitivity 0"


class Guess:
    """One step, which pays for naming a fair coin that the observation says nothing of."""

    def reset(self, key: jax.Array, scenario: jax.Array) -> tuple[jax.Array, None]:
        return scenario, None

    def step(self, key: jax.Array, state: None, action: jax.Array, scenario: Any) -> tuple[Any, ...]:
        return scenario, None, action == jax.random.bernoulli(key), {}


class Agree:
    """The second of two steps pays if its action is the first's, which it is not shown."""

    def reset(self, key: jax.Array, scenario: None) -> tuple[jax.Array, jax.Array]:
        return jnp.ones(1), jnp.int32(-1)

    def step(self, key: jax.Array, state: jax.Array, action: jax.Array, scenario: None) -> tuple[Any, ...]:
        return jnp.ones(1), action, action == state, {}


def linear(weights: jax.Array, x: jax.Array) -> jax.Array:
    return x @ weights


def starting_at(weights: Any) -> dict[str, Any]:
    return {"params": np.asarray(weights, np.float32), "weights": "independent"}


def table(values: jax.Array, state: jax.Array) -> jax.Array:
    return values[state]


def guesses(source: np.random.Generator) -> ReturnProblem:
    """Episodes of pure noise, on which any policy earns 1/2."""
    options = starting_at(np.zeros((_DIMENSIONS, 2))) | {"seed": int(source.integers(2**32))}
    return episodes(linear, Guess(), _directions(source), horizon=1, limits=(0, 1), **options)


def logged_guesses(source: np.random.Generator) -> ReturnProblem:
    """The same, as the log of a uniform policy."""
    log = _directions(source), *source.integers(2, size=(2, _EXAMPLES)), np.full(_EXAMPLES, 0.5)
    return logged(linear, *log, cap=2, **starting_at(np.zeros((_DIMENSIONS, 2))))


def on_pure_noise(
    plan: Plan, repeats: int, name: str, draw: Callable[[np.random.Generator], ReturnProblem]
) -> Iterator[Coverage]:
    """Each posterior sits at its prior's centre, which memorises what it sees. The risk is 1 - the return."""
    source = generator(plan.seed, f"check {name}")
    found: dict[str, list[tuple[float, ...]]] = {}
    first = draw(source)  # its task serves every sample, and so is compiled once
    for seed in range(repeats):
        problem = replace(first, sample=draw(source).sample)
        for statement, prior in _priors(problem, seed, name == "logged", plan.full).items():
            centre = jax.tree.map(lambda leaf: leaf.mean(0), prior.centres)
            posterior = Gaussian(centre, jax.tree.map(lambda _: np.float32(_WIDTH), centre))
            # The control's false claim would refute a log's propensities, so it goes without that test.
            assess = ReturnProblem.assess if statement == _CONTROL else type(problem).assess
            result = assess(problem, prior, posterior, delta=plan.delta, draws=_DRAWS, seed=seed)
            estimate = result.limits.lower_bound(result.certificate.risk.mean, result.cap)
            found.setdefault(statement, []).append((1 - estimate, 0.5, 1 - result.bound))
    for statement, rows in found.items():
        role: Role = "control" if statement == _CONTROL else "certified"
        yield Coverage.of(f"{name}, {statement}", "pure noise", role, plan.delta, *np.transpose(rows))


def on_agreement(plan: Plan, repeats: int, sigma: float = 20.0) -> Iterator[Coverage]:
    """Wide weights that are held for an episode nearly always agree. The control draws them at each step."""
    problem = episodes(linear, Agree(), _EXAMPLES, horizon=2, limits=(0, 1), **starting_at(np.zeros((1, 2))))
    source, found = generator(plan.seed, "check agreement"), []
    posterior = Gaussian(problem.task.initial, {"weights": np.float32(sigma)})
    for seed in range(repeats):
        keys = source.integers(2**32, size=(_EXAMPLES, 2), dtype=np.uint32)
        drawn = replace(problem, sample=problem.sample._replace(x=problem.sample.x | {"key": keys}))
        prior = priors.data_free(drawn.task, drawn.sample, sigma=sigma)
        certificate = drawn.assess(prior, posterior, delta=plan.delta, draws=_DRAWS, seed=seed).certificate
        found.append((certificate.risk.mean, certificate.bound))
    risks, bounds = np.transpose(found)
    held = norm(0, sigma * 2**0.5).expect(lambda gap: 2 * expit(gap) * expit(-gap), lb=-40, ub=40)
    yield Coverage.of("episodes, weights held", "two coins", "certified", plan.delta, risks, held, bounds)
    yield Coverage.of("episodes, weights redrawn", "two coins", "control", plan.delta, risks, 0.5, bounds)


def on_values(plan: Plan, repeats: int) -> Iterator[Coverage | Comparison]:
    """The errors are in units of the largest value's square."""
    source, found = generator(plan.seed, "check policy evaluation"), []
    states = np.tile(np.arange(processes.STATES), (200, 1))
    truth = processes.chain().values(processes.UPWARD)

    def draw() -> PolicyEvaluation:
        rollouts = processes.rollouts(_ROLLOUTS, _STEPS, source)
        return policy_evaluation(table, **rollouts, **starting_at(np.full(len(truth), 2.5)))

    first = draw()
    for seed in range(repeats):
        problem = replace(first, sample=draw().sample)
        prior = priors.data_free(problem.task, problem.sample, sigma=2.5)
        posterior = problem.least_squares(prior, plan.delta)
        result = problem.assess(prior, posterior, delta=plan.delta, draws=10 * _ROLLOUTS, seed=seed)
        errors = (result.values(states.ravel(), seed).reshape(states.shape) - truth) ** 2
        found.append(np.array([0, errors.mean(0) @ processes.stationary(), result.bound]) / result.largest**2)
    yield Coverage.of("policy evaluation", "the chain", "certified", plan.delta, *np.transpose(found))

    # State 0 leads to state 1, which holds. Nothing pays, yet the values (4, 5) have no temporal difference.
    starts = np.zeros(_ROLLOUTS, int)
    bootstrap = Bootstrap(starts + 1, 0.8, 1, kappa=1)
    problem = policy_evaluation(table, starts, starts, largest=5, bootstrap=bootstrap, **starting_at([4, 5]))
    prior = priors.data_free(problem.task, problem.sample, sigma=1e-3)
    result = problem.assess(prior, problem.least_squares(prior), delta=plan.delta, draws=10 * _ROLLOUTS)
    error = float(np.mean(result.values(starts, 0) ** 2))
    yield Comparison(
        "policy evaluation, kappa = 1", "a start that is left", result.bound, error, role="control"
    )


def _priors(problem: ReturnProblem, seed: int, is_provable: bool, full: bool) -> dict[str, priors.Prior]:
    task, sample = problem.task, problem.sample
    centre = partial(_memorised, task)
    made = {
        "cross-fit": priors.unseen(centre, sample, sigma=_WIDTH, scale=0.08, seed=seed).closed(),
        "shards": priors.shards(centre, sample, shards=2, clip=_WIDTH / 4, sigma=_WIDTH, seed=seed),
        _CONTROL: priors.stable(centre, sample, sensitivity=0, sigma=_WIDTH),
    }
    if is_provable:
        made["proved"] = priors.proved(task, sample, steps=1, learning_rate=200.0, clip=0.25, sigma=_WIDTH)
    if full:
        made["trajectory"] = priors.trajectory(task, sample, steps=4, sigma=_WIDTH, seed=seed)
    return made


@jax.jit
def _memorised(task: Task, part: Sample) -> Weights:
    return descend(task, part, optax.sgd(10_000.0), steps=1)


def _directions(source: np.random.Generator) -> Any:
    x = source.standard_normal((_EXAMPLES, _DIMENSIONS), np.float32)
    return x / np.linalg.norm(x, axis=1, keepdims=True)

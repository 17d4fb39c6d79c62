"""One draw, and each class, on coins that a posterior has memorised.

Each example has an axis of its own, and a label that ignores it. A new example meets a weight that is as
likely to have either sign, so every true risk is 1/2. The weights that no example meets change no ratio, and
are left out.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.keys import generator
from stable_priors._util.progress import track
from stable_priors.bounds.radii import BoundedDifferences
from stable_priors.bounds.rules import Unseen as Maurer
from stable_priors.certificate import Certificate
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Coverage
from stable_priors.checks.trained import coverage, few_samples
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.table import FAMILIES
from stable_priors.evaluation.assessment import assess
from stable_priors.evaluation.derandomising import derandomise
from stable_priors.models.tasks import Task
from stable_priors.priors.grounds import Released, Stable, Unseen
from stable_priors.priors.prior import Prior

M = 4000
PULL = 0.6  # of an example on its own weight, in prior standard deviations
RARE = 0.2  # the probability of the second class
_FOLDS = 8
_PROBLEM = "memorised coins"


def check(plan: Plan) -> Iterator[Coverage]:
    task = Task({"w": np.zeros(M, np.float32)}, _look_up, (), 2).sealed()
    source, made = generator(plan.seed, f"check {_PROBLEM}"), dict[tuple[str, Any], list[Certificate]]()
    for _ in track(range(few_samples(plan)), "One draw"):
        sample = Sample(np.arange(M, dtype=np.float32), (source.random(M) < RARE).astype(np.int32))
        how: dict[str, Any] = {"delta": plan.delta, "seed": int(source.integers(2**32))}
        for statement, role, certificate in (
            *_draws(task, sample, source, how),
            *_classes(task, sample, how),
        ):
            made.setdefault((statement, role), []).append(certificate)
    for (statement, role), certificates in made.items():
        yield coverage(statement, _PROBLEM, role, certificates, 0.5)


def _draws(task: Task, sample: Sample, source: np.random.Generator, how: dict[str, Any]) -> Iterator[Any]:
    pulled = (PULL * (2 * sample.y - 1)).astype(np.float32)
    released = pulled + source.standard_normal(M, np.float32)
    leak = M * PULL**2 * _FOLDS / (2 * (_FOLDS - 1))
    ignoring, is_even = Stable((M,), 0.0, BoundedDifferences(M)), np.arange(M) % 2 == 0
    cases = {
        "unseen": (_prior([0 * pulled], Unseen((M,))), pulled),
        "cross-fit": (_prior([pulled * ~is_even, pulled * is_even], Unseen((M // 2,) * 2)), pulled),
        "Laplace": (replace(_prior([0 * pulled], ignoring), family=FAMILIES["laplace"]), pulled),
        "grid": (replace(_prior([0 * pulled], ignoring), family=FAMILIES["grid"]), pulled),
        "stable centre": (_prior([pulled], Stable((M,), 2 * PULL, BoundedDifferences(M, True))), pulled),
        "jackknife": (_prior([released], Released((M,), leak, _FOLDS)), released),
    }
    for name, (prior, mean) in cases.items():
        # A quarter of the pull, where the rule's own terms would leave nothing to test.
        part = 0.25 if name == "stable centre" else 1.0
        posterior = Gaussian({"w": part * mean}, {"w": np.float32(1)})
        honest = derandomise(task, sample, prior.resized(1.0, part), posterior, tries=2, **how).certificate
        yield f"one draw, {name}", "certified", honest
        if name not in ("stable centre", "jackknife"):  # whose posterior is the prior
            yield (
                f"{name}, ratio / 5",
                "control",
                replace(honest, terms=replace(honest.terms, kl=honest.terms.kl / 5)),
            )
        else:
            yield f"{name}, as if unseen", "control", replace(honest, rule=Maurer((M,)))


def _classes(task: Task, sample: Sample, how: dict[str, Any]) -> Iterator[Any]:
    """Only the rare class is memorised."""
    prior = _prior([np.zeros(M, np.float32)], Unseen((M,)))
    posterior = Gaussian({"w": (PULL * sample.y).astype(np.float32)}, {"w": np.float32(1)})
    for name, whole in {
        "random": assess(task, sample, prior, posterior, draws=M, per_class=True, **how),
        "fixed": derandomise(task, sample, prior, posterior, tries=1, per_class=True, **how).certificate,
    }.items():
        yield f"the rare class, {name}", "certified", whole.per_class[1]
        yield f"{name}, the whole sample's m", "control", replace(whole.per_class[1], rule=whole.rule)


def _prior(centres: list[Any], grounds: Any) -> Prior:
    return Prior({"w": np.stack(centres)}, 1.0, grounds, 1)


def _look_up(weights: Any, x: jax.Array) -> jax.Array:
    return jnp.append(jnp.float32(0), weights["w"][x.astype(jnp.int32)])

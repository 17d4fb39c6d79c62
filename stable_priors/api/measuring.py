"""`measure_stability`: from a user's arrays to a report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import optax

from stable_priors._runtime.keys import generator, stream
from stable_priors._runtime.meshes import off_mesh
from stable_priors.api.arguments import settings_and_code
from stable_priors.data.examples import read_like
from stable_priors.data.sample import Inputs, Sample, as_pair, as_sample, binarised
from stable_priors.data.table import Table
from stable_priors.data.targets import as_targets
from stable_priors.data.tokens import labels_of
from stable_priors.descent.plain import Descent
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.models.importing import imported
from stable_priors.pipeline.footprint import require_room_for_data
from stable_priors.pipeline.problem import Problem, pose
from stable_priors.pipeline.request import Request
from stable_priors.pipeline.user_code import gather
from stable_priors.settings.config import Config, ConfigSource, configure
from stable_priors.settings.tables import DescentSettings, FeatureKind, Optimiser, Provenance, Strategy
from stable_priors.stability.domain import DomainSource
from stable_priors.stability.measure import measure
from stable_priors.stability.neighbours import Neighbours
from stable_priors.stability.own_fit import refit
from stable_priors.stability.result import DEFAULT_SIGMA, StabilityReport

_STEPS, _LEARNING_RATE = 8, 0.1
_OWN_FIT = "no proof of stability covers your own fit, which counts as a single step here"


@off_mesh
def measure_stability(
    model: Any,
    x: Any,
    y: Any,
    *,
    steps: int | None = None,
    learning_rate: float | None = None,
    neighbours: int | None = None,
    seed: int | None = None,
    batch_size: int | None = None,
    weight_decay: float | None = None,
    optimiser: Optimiser | optax.GradientTransformation | None = None,
    strategies: Strategy | Sequence[Strategy] | None = None,
    domain: DomainSource = None,
    fit: Any = None,
    pool: tuple[Any, Any] | None = None,
    groups: Any = None,
    features: FeatureKind | None = None,
    sigma: float | None = None,
    params: Any = None,
    weights: Provenance | None = None,
    trainable: str | Sequence[str] | None = None,
    loss: Any = None,
    loss_cap: float | None = None,
    config: ConfigSource = None,
) -> StabilityReport:
    """Train on (x, y) and on samples that differ in one example, and report how far apart the weights end.

    An argument overrides `config`. Where neither speaks, this takes 8 full-batch steps of size 0.1 on the
    mean cross-entropy of the inputs as given, and tries 16 neighbours from all four strategies, with seed 0.
    A table with words or missing cells gets the features that `certify` would give it.

    Args:
        model: as for `certify`, like `params`, `weights`, `trainable`, `loss`, `loss_cap` and `groups`.
            With groups, a neighbour replaces a whole group by a group of one row.
        x: the inputs.
        y: their labels.
        steps: how many steps to take; one run gives every shorter one too.
        learning_rate: their size.
        neighbours: how many to try.
        seed: fixes the weights, the batches and the neighbours.
        batch_size: examples in each step; by default, all of them.
        weight_decay: on every weight.
        strategies: any of "fresh", "flipped", "influential" and "optimised", which share the neighbours.
        features: a feature map; "auto" gives the one that `certify` would use.
        config: any other settings.
        optimiser: a name, or an Optax object, which brings its own learning rate.
        domain: where an optimised input may lie, as (low, high) or a `Sphere`; by default, read off x.
        fit: your own `fit(x, y, key)`, or a `CrossFit`, `Split` or `Stable`, to measure in place of our
            descent, which still picks the neighbours. It runs once for each, with the same key.
        pool: fresh examples (x, y), never the test set. By default, the rows left out of S, or else S's own.
        sigma: the standard deviation of the Gaussian prior whose epsilon is reported; 0.03 by default.

    Raises:
        ValueError: for a bad argument, a job too large for memory, or a distance above a proved bound.
    """
    config, parts = settings_and_code(locals())
    custom = optimiser if isinstance(optimiser, optax.GradientTransformation) else None
    if custom and learning_rate is not None:
        raise ValueError("an Optax optimiser brings its own learning rate, so leave learning_rate out")
    overrides = {
        "prior.steps": steps,
        "prior.learning_rate": learning_rate,
        "prior.batch_size": batch_size,
        "prior.weight_decay": weight_decay,
        "prior.sigma": sigma,
        "neighbours.count": neighbours,
        "neighbours.strategies": strategies,
    }
    config, code = gather(configure(config, overrides), **parts)
    request = Request.of(config, code, x, y, groups=groups)
    config, examples = request.config, request.examples
    is_default = features is None and config.features.kind == "auto"
    if (
        is_default
        and _holds_only_numbers(examples.x)
        and not (config.features.ignore or config.features.categorical)
    ):
        config = configure(config, {"features.kind": "none"})
    settings = _descent_settings(config)

    require_room_for_data(config, examples)
    problem = pose(config, examples, code=code, encode=False)
    descent = Descent.plan(settings, problem.sample.size, config.seed, custom)
    fresh = _fresh_examples(problem, examples.x, y, as_pair(pool, "pool"))
    report = measure(
        problem.task, problem.sample, descent, config.neighbours, config.seed, pool=fresh, domain=domain
    )
    if fit := imported(fit) or code.prior:
        report = replace(
            report, layers=_refitted(fit, problem, report.neighbours), proved=None, obstacle=_OWN_FIT
        )
    rows, inputs, labels = report.neighbours
    firsts = [problem.sample.members(np.array([row]))[0] for row in rows]
    return replace(
        report,
        neighbours=Neighbours(problem.rows[firsts], inputs, _labels(problem, labels)),
        replaced_labels=_labels(problem, report.replaced_labels),
        sigma=config.prior.sigma or DEFAULT_SIGMA,
    )


def _refitted(fit: Any, problem: Problem, neighbours: Neighbours) -> dict[str, Any]:
    fit, key = getattr(fit, "fit", fit), stream(problem.config.seed, "own prior")
    if not callable(fit):
        raise ValueError(
            f"fit must be a function fit(x, y, key), or a CrossFit, Split or Stable, got {fit!r}"
        )

    def displacement(x: Any, y: Any) -> Any:
        fitted = fit(x, y, key)
        return problem.adapter.displacement(
            fitted.mean if isinstance(fitted, Gaussian) else fitted, "the result of fit"
        )

    return refit(displacement, problem.sample, neighbours)


def _holds_only_numbers(inputs: Inputs) -> bool:
    return not isinstance(inputs, Table) or not np.isnan(inputs.numbers[:, inputs.used]).any()


def _labels(problem: Problem, y: Any) -> Any:
    if problem.scaling:
        return problem.scaling.in_units(y)
    return labels_of(y, problem.classes) if len(problem.classes) else y


def _descent_settings(config: Config) -> DescentSettings:
    """One run gives every shorter one too, so the longest of a grid of steps is taken."""
    prior = config.prior
    if prior.schedule != "constant" or prior.label_smoothing or config.distillation.copies:
        raise ValueError(
            "stability is measured without prior.schedule, prior.label_smoothing or distillation"
        )
    rates = prior.learning_rate or (_LEARNING_RATE,)
    if len(rates) > 1:
        raise ValueError(
            f"stability is measured at one learning rate, but prior.learning_rate is {list(rates)}"
        )
    steps = max(prior.steps or (_STEPS,))
    return DescentSettings(steps, rates[0], prior.batch_size, prior.weight_decay, prior.optimiser or "sgd")


def _fresh_examples(problem: Problem, x: Any, y: Any, pool: tuple[Any, Any] | None) -> Sample | None:
    """Return, as features, enough examples from outside S for every neighbour, or None if there are none."""
    if (threshold := problem.config.data.threshold) is not None:
        y, pool = binarised(y, threshold), pool and (pool[0], binarised(pool[1], threshold))
    if scaling := problem.scaling:
        y, pool = scaling.scaled(as_targets(y)), pool and (pool[0], scaling.scaled(as_targets(pool[1])))
    if pool is None:
        source = as_sample(x, y, problem.classes)
        rows = np.setdiff1d(np.arange(source.size), problem.rows)
    else:
        source = as_sample(
            read_like(pool[0], problem.columns, problem.input_shape, "pool x", problem.features.form),
            pool[1],
            problem.classes,
            "pool ",
        )
        rows = np.arange(source.size)
    order = generator(problem.config.seed, "pool").permutation(rows)
    chosen = source.take(order[: problem.config.neighbours.count])
    return chosen._replace(x=problem.features(chosen.x)) if chosen.size else None

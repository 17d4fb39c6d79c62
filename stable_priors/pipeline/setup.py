"""From a problem's settings to the values that the stages take. Defaults read only shapes, never the data."""

import math
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.stages import stage
from stable_priors._runtime.weights import Weights, unstack
from stable_priors._util.optional import filled, known
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.rules import FOLD_MIXTURE
from stable_priors.certificate import Budget
from stable_priors.data.features import FeatureMap, fit_features
from stable_priors.descent.plain import Descent, descended
from stable_priors.evaluation.classes import require_classes
from stable_priors.evaluation.effort import effort_for, learning_rate_for, tries_for
from stable_priors.evaluation.predictors import Predictor, predictor_for
from stable_priors.pipeline.default_features import choose_features
from stable_priors.pipeline.default_kind import default_kind
from stable_priors.pipeline.problem import Problem
from stable_priors.pipeline.regression import scales_targets
from stable_priors.pipeline.user_code import UserCode, built_in_recipe, option_paths
from stable_priors.posterior.families import Diagonal
from stable_priors.posterior.objectives import OBJECTIVES, Objective
from stable_priors.posterior.selection import Fitting
from stable_priors.posterior.training import Training
from stable_priors.priors.prior import Prior
from stable_priors.priors.recipe import Aside, Candidate, Context, Recipe
from stable_priors.settings.config import Config, configure, setting
from stable_priors.settings.tables import DescentSettings, FeatureSettings

_FAVOUR_WEIGHT = 0.75  # at 1, always naming that class would be best


@dataclass(frozen=True)
class Setup:
    problem: Problem  # with every default of its configuration filled in
    recipe: Recipe

    @property
    def config(self) -> Config:
        return self.problem.config

    @property
    def budget(self) -> Budget:
        return Budget(self.config.delta, known(self.config.searched), self.config.risk.delta_fraction)

    def candidates(self, rate: float | None = None) -> list[Candidate]:
        """Build the recipe's priors, or at least those of one learning rate."""
        return self.under_rule(
            self.recipe.candidates(self.problem.task, self.problem.sample, self.config.seed, rate)
        )

    def under_rule(self, candidates: list[Candidate]) -> list[Candidate]:
        """Hand each prior the theorem, or the user's own rule, that the run is for."""
        if theorem := self.config.tune_for:
            return [replace(one, prior=one.prior.for_theorem(theorem)) for one in candidates]
        if self.config.rule:
            return [
                replace(one, prior=one.prior.with_rule(known(self.problem.code.rule))) for one in candidates
            ]
        return candidates

    def fitting(self, prior: Prior) -> Fitting:
        """Say how to fit a posterior to priors that count the same examples as this one."""
        problem, config, settings = self.problem, self.config, self.config.posterior
        family = (
            known(problem.code.posterior) if settings.family else Diagonal(settings.variances == "per-weight")
        )
        numbers = known(settings.steps), known(settings.learning_rate), known(settings.batch_size)
        training = Training(
            *numbers,
            family,
            self._objective(),
            None,
            self._starting_mean(prior),
            predictor_of(config, prior),
            self._class_weights(),
        )
        return Fitting(
            problem.task,
            problem.sample,
            self.budget,
            training,
            config.compression,
            config.seed,
            problem.code.callback,
        )

    def _objective(self) -> Objective:
        settings = self.config.posterior
        if (ours := OBJECTIVES.get(settings.objective)) is None:
            return known(self.problem.code.objective)
        return ours(**{one.name: getattr(settings, one.name) for one in fields(ours)})

    def _class_weights(self) -> NDArray[np.float64] | None:
        settings, labels = self.config.posterior, self.problem.classes.tolist()
        if settings.favour is None:
            return np.ones(len(labels)) if settings.balanced else None
        if settings.balanced:
            raise ValueError("give only one of posterior.balanced and posterior.favour")
        is_favoured = np.array(
            [settings.favour in (label, str(label)) or str(settings.favour) == label for label in labels]
        )
        if not is_favoured.any():
            raise ValueError(f"posterior.favour is {settings.favour!r}, and the classes are {labels!r:.200}")
        weight = settings.favour_weight or _FAVOUR_WEIGHT
        return np.where(is_favoured, weight, (1 - weight) / (len(labels) - 1))

    def _starting_mean(self, prior: Prior) -> Weights | None:
        """Return a displacement that has seen S, which only a posterior may use, or None to start at P."""
        problem, settings = self.problem, self.config.posterior
        if problem.adapter.start is not None or not settings.pretrain_steps:
            return problem.adapter.start
        rows = np.arange(prior.m) if prior.grounds.rows is None else prior.grounds.rows
        steps, rate, m = settings.pretrain_steps, settings.pretrain_learning_rate, len(rows)
        descent = Descent.plan(
            DescentSettings(steps, rate, settings.batch_size, optimiser="momentum"), m, self.config.seed
        )
        inputs = rows, problem.task, problem.sample, descent, np.array([steps])
        return unstack(stage("pretraining", lambda: descended(*inputs), inputs))[0]


def predictor_of(config: Config, prior: Prior, pick: int = 0) -> Predictor:
    options = {"seed": config.seed, "tries": config.posterior.tries, "copies": config.posterior.copies}
    return predictor_for(config.predictor, prior.family, pick=pick, **options)


def set_up(problem: Problem) -> Setup:
    """Fill in every default, and refuse settings that clash. Doing it twice changes nothing."""
    config, task = filled(problem.config, per_class=problem.config.weighs_classes or None), problem.task
    recipe = recipe_of(config, problem.code, task.convexity is not None, problem)
    if config.tune_for and (config.rule or config.posterior.objective != Objective.name):
        raise ValueError(
            "tune_for trains the posterior for a theorem, so leave rule and posterior.objective out"
        )
    if config.tune_for and not recipe.is_stable:
        raise NotApplicable(
            f"tune_for needs a stable prior, such as proved, measured or shards, not {recipe.name}"
        )
    _require_covered(config, recipe, problem)
    config = filled(config, searched=recipe.searched_on_named_data if problem.is_named else 1)
    context = _context(problem, math.log(known(config.searched)) - math.log(config.delta))
    recipe = recipe.within(context).completed(task, problem.sample.size)

    options = {path: getattr(recipe, name) for name, path in option_paths(recipe).items()}
    tables: dict[str, Any] = {path: value for path, value in options.items() if is_dataclass(value)}
    notes = {path: value for path, value in options.items() if path not in tables} | {
        "prior.kind": recipe.name
    }
    config, effort = configure(replace(config, **tables), notes), effort_for(task)._asdict()
    if config.predictor == "fixed" and "posterior.tries" not in recipe.unread(bool(task.convexity)):
        effort["tries"] = tries_for(task)
    config = replace(
        config,
        risk=filled(config.risk, draws=effort.pop("draws")),
        posterior=filled(config.posterior, learning_rate=learning_rate_for(task), **effort),
    )
    return Setup(replace(problem, config=config), recipe)


def _require_covered(config: Config, recipe: Recipe, problem: Problem) -> None:
    """Refuse, before any prior is trained, a predictor or bounds for each class that no rule would cover."""
    if config.per_class or config.weighs_classes:
        require_classes(problem.task, problem.sample)
    if not config.is_plain and not recipe.has_one_posterior:
        raise NotApplicable(FOLD_MIXTURE)
    if not config.is_plain and config.tune_for:
        raise NotApplicable(
            "Theorems 4 to 6 bound a random predictor's whole risk, so tune_for cannot go with a fixed or "
            "mean predictor, or with per_class"
        )
    if config.predictor == "fixed" and recipe.ships_centre and problem.adapter.start is not None:
        raise NotApplicable(
            f"the prior {recipe.name} would ship a network that owes nothing to the one that you trained, "
            "since weights that have seen the sample can only start a posterior; choose cross-fit, or bound "
            "your own network by result.transfer"
        )


def recipe_of(config: Config, code: UserCode, linear: bool, problem: Problem | None = None) -> Recipe:
    """Return the user's own recipe or else the built-in one, with the options that the settings hold."""
    kind = config.prior.kind or default_kind(config, linear, problem)
    recipe = known(code.prior) if config.prior.fit else built_in_recipe(kind)
    given = {name: setting(config, path) for name, path in option_paths(recipe).items()}
    return replace(recipe, **{name: value for name, value in given.items() if value is not None})


def _context(problem: Problem, choice_cost: float) -> Context:
    def fit_scattering(images: Any, deskew: bool, m: int) -> FeatureMap:
        wanted = Config(features=FeatureSettings(kind="scattering", deskew=deskew))
        return fit_features(choose_features(wanted, images.shape[1:], m), images)

    def as_inputs(x: Any) -> Any:
        return problem.adapter.encode(problem.features(x))

    return Context(
        problem.inputs,
        problem.adapter,
        lambda: problem.features(problem.unlabelled),
        Aside(problem.unlabelled, problem.aside_labels, as_inputs) if len(problem.set_aside) else None,
        fit_scattering,
        problem.code.optimiser,
        is_standardised=problem.config.features.kind == "standardise",
        is_scaled=scales_targets(problem.config) and problem.config.features.kind == "scale",
        is_pretrained=problem.config.model.weights == "independent",
        is_grouped=problem.sample.rows is not problem.sample,
        choice_cost=choice_cost,
    )

"""The parts of a run that are a user's own code, which a configuration can only name."""

from dataclasses import dataclass, field, replace
from typing import Any

import optax

from stable_priors._util.extensions import Extension, is_ours
from stable_priors.bounds.own import OwnRule
from stable_priors.bounds.table import RULES
from stable_priors.models.adapter import Model
from stable_priors.models.importing import imported, is_import
from stable_priors.pipeline.label_kind import with_label_kind
from stable_priors.posterior.families import PosteriorFamily
from stable_priors.posterior.objectives import OBJECTIVES, Objective
from stable_priors.priors.kinds import RECIPES
from stable_priors.priors.kinds.own_fits import OWN_FITS
from stable_priors.priors.recipe import Recipe
from stable_priors.settings.config import Config, configure, setting
from stable_priors.settings.tables import BUILT_IN, CUSTOM

# For each argument that takes a user's object: the setting that names it, its type, and our own names.
PARTS: dict[str, tuple[str, Any, Any]] = {
    "prior": ("prior.kind", Recipe, RECIPES | OWN_FITS),
    "optimiser": ("prior.optimiser", optax.GradientTransformation, ()),
    "rule": ("rule", OwnRule, RULES),
    "objective": ("posterior.objective", Objective, OBJECTIVES),
    "posterior": ("posterior.family", PosteriorFamily, ()),
}
CODE_ARGUMENTS = ("model", "params", "weights", "initial", "trainable", "loss", *PARTS, "callback")
_BLANK = Config()
_EXPECTED = {
    "prior": "a kind's name, a CrossFit, Split or Stable, or an sp.Recipe",
    "optimiser": "a name or an Optax gradient transformation",
    "rule": "an sp.Rule",
    "objective": "a name or an sp.Objective",
    "posterior": "an sp.PosteriorFamily",
}


@dataclass(frozen=True)
class UserCode:
    model: Model | None = None
    prior: Recipe | None = None
    optimiser: optax.GradientTransformation | None = None
    rule: OwnRule | None = None
    objective: Objective | None = None
    posterior: PosteriorFamily | None = None
    callback: Any = field(default=None, compare=False)  # it only watches, so the run does not depend on it

    @classmethod
    def of(cls, model: Any = None, callback: Any = None, **given: Any) -> "UserCode":
        """Gather a call's arguments, importing any that is written `package.module:name`."""
        parts = {name: _part(name, given.pop(name, None)) for name in PARTS}
        model = imported(model)
        bundle = model if isinstance(model, Model) else Model(model)
        bundle = replace(bundle, **{name: part for name, part in given.items() if part is not None})
        if callback is not None and not callable(callback):
            raise ValueError(f"callback must be a function of one dict, got {callback!r}")
        return cls(bundle, **parts, callback=callback)

    @property
    def parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PARTS}

    def __bool__(self) -> bool:
        """Whether the run depends on anything that its configuration does not hold."""
        model = self.model or Model(None)
        objects = [model.params, model.initial, *self.parts.values()]
        is_named = all(isinstance(part, str | None) for part in (model.definition, model.loss))
        return not is_named or any(part is not None for part in objects)

    def describe(self, config: Config) -> Config:
        """Write into the configuration all that can be said of these parts as plain data."""
        model, name = self.model or Model(None), config.model.name
        notes: dict[str, Any] = {"model.weights": model.weights, "model.trainable": model.trainable}
        if isinstance(model.definition, str):
            notes["model.name"] = model.definition
        elif model.definition is not None and name in BUILT_IN:
            notes["model.name"] = CUSTOM
        if model.loss:
            notes["model.loss"] = CUSTOM if callable(model.loss) else model.loss
        for argument, part in self.parts.items():
            if part is not None and not is_import(setting(config, path := PARTS[argument][0])):
                notes[path] = getattr(part, "name", CUSTOM)
        if self.prior:
            notes["prior.fit"] = config.prior.fit or CUSTOM
            for option, path in option_paths(self.prior).items():
                is_overridden = path.startswith("recipe.") and setting(config, path) is not None
                notes |= {} if is_overridden else {path: self.prior.options.get(option)}
        if self.objective and is_ours(self.objective):
            notes |= {f"posterior.{option}": value for option, value in self.objective.options.items()}
        return with_label_kind(configure(config, notes))

    def missing(self, config: Config) -> list[str]:
        """Name the arguments that a run with this configuration needs, and that are not here."""
        model = self.model or Model(None)
        absent = {
            "model": config.model.name not in BUILT_IN and isinstance(model.definition, str | None),
            "loss": config.model.loss == CUSTOM and not callable(model.loss),
            "prior": config.prior.fit and not self.prior,
            "optimiser": config.prior.optimiser == CUSTOM and not self.optimiser,
            "rule": config.rule and not self.rule,
            "objective": config.posterior.objective not in OBJECTIVES and not self.objective,
            "posterior": config.posterior.family and not self.posterior,
        }
        return [name for name, lacking in absent.items() if lacking]


def gather(config: Config, model: Any = None, **given: Any) -> tuple[Config, UserCode]:
    """Merge a call's arguments into its configuration, and import what either of them names."""
    names = {"model.name": model} | {path: given.get(argument) for argument, (path, _, _) in PARTS.items()}
    config = configure(config, {path: name for path, name in names.items() if isinstance(name, str)})
    if is_import(kind := config.prior.kind):
        config = configure(replace(config, prior=replace(config.prior, kind=None)), {"prior.fit": kind})
    named = {argument: setting(config, path) for argument, (path, _, _) in PARTS.items()}
    named["prior"] = config.prior.fit
    given |= {argument: name for argument, name in named.items() if given.get(argument) is None}
    code = UserCode.of(config.model.name if model is None else model, **given)
    config = code.describe(config)
    for lacking in code.missing(config):
        known = f", and is none of {', '.join(OBJECTIVES)}" if lacking == "objective" else ""
        raise ValueError(
            f"the configuration says that the {lacking} is the user's own, but none was given{known}"
        )
    if config.prior.kind and not code.prior:
        built_in_recipe(config.prior.kind)
    return config, code


def built_in_recipe(kind: str) -> Recipe:
    if kind in RECIPES:
        return RECIPES[kind]()
    if kind in OWN_FITS:
        raise ValueError(f"the kind {kind!r} is for your own prior: pass prior=Stable(fit, sensitivity)")
    raise ValueError(
        f"setting 'prior.kind': should be one of {', '.join(RECIPES)}, or your own, got {kind!r}"
    )


def option_paths(recipe: Recipe) -> dict[str, str]:
    """Say which setting holds each of a recipe's options."""
    paths = {name: f"recipe.{name}" for name in recipe.options}
    for name in vars(recipe) if recipe.reads_prior_table else ():
        if hasattr(_BLANK.prior, name) and name != "fit":
            paths[name] = f"prior.{name}"
        elif hasattr(_BLANK, name):
            paths[name] = name  # a whole table
    return paths


def _part(argument: str, given: Any) -> Any:
    """Return a user's object, or None for a name that the configuration holds."""
    _, kind, ours = PARTS[argument]
    part = instance(imported(given))
    if not isinstance(part, kind | str | None):
        raise ValueError(f"{argument} must be {_EXPECTED[argument]}, got {part!r}")
    if isinstance(part, Extension) and not is_ours(part) and part.name in ours:
        raise ValueError(f"the {argument} {part.name!r} has the name of a built-in one; set its `name`")
    return None if isinstance(part, str) else part


def instance(part: Any) -> Any:
    """A class stands for its instance with the default options."""
    return part() if isinstance(part, type) and issubclass(part, Extension) else part

"""Which settings a run would not read. One that the user has given is refused, never dropped in silence."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields
from typing import Any

from stable_priors.data.datasets import FILE_SETTINGS, kind_of
from stable_priors.data.examples import Examples
from stable_priors.data.features import FITTED
from stable_priors.pipeline.default_features import feature_kind
from stable_priors.pipeline.regression import scales_targets
from stable_priors.pipeline.setup import recipe_of
from stable_priors.pipeline.user_code import UserCode, option_paths
from stable_priors.posterior.objectives import OBJECTIVES
from stable_priors.priors.recipe import Recipe
from stable_priors.settings.config import Config, as_tables, configure, setting
from stable_priors.settings.tables import BUILT_IN, CUSTOM, SIZES

Unread = dict[str, str]  # from a setting's path to the reason

_BLANK = Config()
# What a stored configuration says of a prior that has no descent, width or scale, and of our own models.
_NEUTRAL = {
    "prior.steps": (0,),
    "prior.learning_rate": (1.0,),
    "prior.optimiser": "sgd",
    "prior.folds": 2,
    "prior.sigma": 1.0,
    "prior.scale": 1.0,
    "model.outputs": "logits",
}
# A stored configuration has these filled in, whether or not its run read them.
_ALWAYS_FILLED = (
    "posterior.steps",
    "posterior.batch_size",
    "posterior.learning_rate",
    "risk.draws",
    "searched",
)
_FILLED = (
    *_ALWAYS_FILLED,
    *("posterior.variances", "compression.kept", "compression.learning_rate"),
    *("model.hidden", "features.components", "features.scales"),
)


def require_read(runs: Sequence[tuple[Config, Unread]], axes: Collection[str] = ()) -> None:
    """Refuse the settings that are given, or swept along `axes`, and that none of these runs would read."""
    reasons = {
        path: reason
        for config, unread in runs
        for path, reason in unread.items()
        if all(path in other for _, other in runs) and (path in axes or _is_given(config, path))
    }
    if reasons:
        causes = "; ".join(
            f"{', '.join(path for path in reasons if reasons[path] == reason)} would be ignored, as {reason}"
            for reason in dict.fromkeys(reasons.values())
        )
        raise ValueError(f"{causes}. Leave {'them' if len(reasons) > 1 else 'it'} out")


def without(config: Config, unread: Unread) -> Config:
    """Return the same run's configuration, less what only other runs read."""
    tables = as_tables(config)
    for table, _, name in (path.rpartition(".") for path in unread):
        if table != "data" and name != "categorical":  # those say how the rows were read
            (tables[table] if table else tables).pop(name, None)
    return configure(tables)


def unread_by_problem(config: Config, examples: Examples) -> Unread:
    """Return the settings of the data, the features and the model that this problem does not read."""
    return _listed(_of_data(config, examples), _of_features(config, examples), _of_model(config))


def unread_by_run(config: Config, code: UserCode, examples: Examples) -> Unread:
    model = config.model
    is_plain = not (code.model and code.model.params is not None) and not model.trainable
    linear = model.name == "linear" and is_plain and model.loss != CUSTOM
    recipe = recipe_of(config, code, linear)
    own = _listed(_of_prior(config, recipe), _of_posterior(config, recipe)) | recipe.unread(linear)
    return unread_by_problem(config, examples) | own


Cases = Iterator[tuple[Any, str, str]]  # whether some settings go unread, their paths, and why


def _listed(*cases: Cases) -> Unread:
    def expanded(path: str) -> list[str]:
        table, _, names = path.partition(".")
        every = [field.name for field in fields(getattr(_BLANK, table))] if names == "*" else names.split(",")
        return [f"{table}.{name}" for name in every]

    return {
        one: reason
        for part in cases
        for applies, paths, reason in part
        if applies
        for path in paths.split()
        for one in expanded(path)
    }


def _of_data(config: Config, examples: Examples) -> Cases:
    kind = kind_of(config.data.source)
    for name, kinds in FILE_SETTINGS.items():
        yield (
            kind not in kinds,
            f"data.{name}",
            "the data do not come from a file of the kind that it describes",
        )
    yield not examples.is_frame, "data.decimal,letter_case", "the data are not a table"


def _of_features(config: Config, examples: Examples) -> Cases:
    kind = feature_kind(config, examples.x.shape[1:], examples.is_frame)
    reason = f"the features are '{kind}'"
    yield kind not in ("pca", "scattering"), "features.components,whitening", reason
    yield kind != "scattering", "features.scales,angles", reason
    has_slice = kind in FITTED or config.distillation.copies or scales_targets(config)
    yield not has_slice, "features.set_aside", reason
    yield kind not in FITTED, "features.categorical", reason
    yield len(examples.x.shape) != 2, "features.keep", "the rows have no columns"
    yield (
        not config.features.kernel,
        "features.kernel_components,kernel_whitening",
        "features.kernel is not set",
    )


def _of_model(config: Config) -> Cases:
    name = config.model.name
    reason = f"the model is {name if name in BUILT_IN else 'your own'}"
    for size in dict.fromkeys(size for sizes in SIZES.values() for size in sizes):
        yield size not in SIZES.get(name, ()), f"model.{size}", reason
    yield name in BUILT_IN, "model.outputs", reason
    yield config.model.loss != "zero-one", "model.outputs", "your loss takes the outputs as they are"
    yield not config.model.power, "model.loss_cap,scale_targets,input_norm", "no --loss or loss= names a loss"


def _of_prior(config: Config, recipe: Recipe) -> Cases:
    read = {"prior.kind", "prior.fit", *option_paths(recipe).values()}
    reason = "your own fit trains the prior" if hasattr(recipe, "fit") else f"the prior is {recipe.name}"
    for path in (f"prior.{field.name}" for field in fields(config.prior)):
        yield path not in read, path, reason
    for table in ("trajectory", "neighbours", "distillation", "compression"):
        yield table not in read, f"{table}.*", reason
    for path in (f"recipe.{name}" for name, _ in config.recipe):
        yield path not in read, path, f"the prior {recipe.name} has no such option"
    unused = "distillation.deformation,temperature,deskew"
    yield "distillation" in read and not config.distillation.copies, unused, "distillation.copies is 0"


def _of_posterior(config: Config, recipe: Recipe) -> Cases:
    posterior = config.posterior
    read = [field.name for field in fields(ours)] if (ours := OBJECTIVES.get(posterior.objective)) else []
    for name in ("least_probability", "kl_weight"):
        yield name not in read, f"posterior.{name}", f"the objective is {posterior.objective}"
    yield posterior.family, "posterior.variances", "the posterior's family is your own"
    yield posterior.steps == 0, "posterior.learning_rate", "posterior.steps is 0"
    yield not posterior.pretrain_steps, "posterior.pretrain_learning_rate", "posterior.pretrain_steps is 0"
    is_trained = config.model.weights == "trained-on-sample"
    yield is_trained, "posterior.pretrain_steps,pretrain_learning_rate", "the weights are trained already"
    is_fixed = config.predictor == "fixed"
    yield not is_fixed, "posterior.tries", "the predictor is not fixed"
    yield is_fixed, "risk.draws,delta_fraction", "a fixed predictor's risk is exact"
    is_copied = (config.predictor, config.model.name) == ("mean", "shel")
    yield not is_copied, "posterior.copies", "only the mean of shel averages copies"
    yield posterior.favour is None, "posterior.favour_weight", "posterior.favour is not set"
    is_unbatched = hasattr(recipe, "compression") and not posterior.pretrain_steps
    yield is_unbatched, "posterior.batch_size", "compression has its own"


def _is_given(config: Config, path: str) -> bool:
    value = setting(config, path)
    if (path, value) == ("prior.scale", 1.0):  # as a sweep over the steps sets it
        return False
    if all(setting(config, filled) is not None for filled in _ALWAYS_FILLED):  # as a run stores it
        has_own_rate = path == "prior.learning_rate" and config.prior.optimiser == CUSTOM
        if path in _FILLED or has_own_rate:
            return False
        if value == _NEUTRAL.get(path):
            return False
    return value != setting(_BLANK, path)

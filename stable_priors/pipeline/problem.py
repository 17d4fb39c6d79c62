"""From a user's arrays to the sample S and the task that the rest of the pipeline sees."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.keys import generator
from stable_priors._runtime.stages import stage
from stable_priors.bounds.arguments import FEWEST_EXAMPLES
from stable_priors.data.columns import refuse
from stable_priors.data.examples import Examples, Formats
from stable_priors.data.features import FeatureMap, fit_features
from stable_priors.data.forms import Form
from stable_priors.data.groups import Groups, gathered
from stable_priors.data.independence import distinct_rows
from stable_priors.data.independence.overlap import Fingerprints, fingerprints
from stable_priors.data.named import DEVELOPED_ON
from stable_priors.data.recognition import recognise
from stable_priors.data.sample import Sample, as_array, as_sample, binarised, classes_of
from stable_priors.data.targets import Scaling, as_targets
from stable_priors.data.tokens import are_token_labels
from stable_priors.data.trees import Tree
from stable_priors.hosts import as_on_first_host
from stable_priors.models.adapter import Adapter, adapt, require_built_in_fits
from stable_priors.models.foreign import require_jax
from stable_priors.models.inputs import example_of
from stable_priors.models.integers import takes_integers
from stable_priors.models.losses import require_bounded, required_cap
from stable_priors.models.noise import noisy_model
from stable_priors.models.tasks import Task
from stable_priors.pipeline.default_features import choose_features
from stable_priors.pipeline.regression import is_regression, label_clashes, scales_targets
from stable_priors.pipeline.user_code import UserCode
from stable_priors.settings.config import Config
from stable_priors.settings.tables import BUILT_IN, GRAPH_MODELS, FeatureSettings, ModelSettings

_TABLE_WIDTHS = (32,)


@dataclass(frozen=True)
class Problem:
    config: Config  # with the choice of features and the widths filled in
    code: UserCode
    adapter: Adapter
    sample: Sample  # S: the examples that the bound counts, as the task takes them
    inputs: Tree  # the features of its rows, before any frozen layers
    rows: NDArray[np.intp]  # where each of its rows stands in the user's arrays
    set_aside: NDArray[np.intp]  # where the rows that fit the features do
    unlabelled: Any  # those rows' raw inputs
    aside_labels: NDArray[Any]  # a regression's trajectory reads the size of its errors off them
    features: FeatureMap
    classes: NDArray[Any]  # the label of each class index; empty for regression
    scaling: Scaling | None  # of the targets, under a named loss
    input_shape: tuple[int, ...]  # of one raw example
    columns: Formats  # how a table is written
    named: str | None  # the named data set that the inputs come from
    test: Sample | None
    touched: Fingerprints  # of the rows of S and of the slice

    @property
    def task(self) -> Task:
        return self.adapter.task

    @property
    def is_named(self) -> bool:
        """Whether the defaults were developed on these data."""
        return bool(self.named) or self.config.data.source in DEVELOPED_ON


def read_examples(config: Config, x: Any, y: Any, test: Any = None, groups: Any = None) -> Examples:
    examples = Examples.read(x, y, test, groups, config.data, config.features)
    are_classes = config.model.loss == "zero-one" and config.data.label_kind != "targets"
    return replace(examples, per_token=are_classes and are_token_labels(as_array(y, "y")))


def prepare(config: Config, x: Any, y: Any, test: tuple[Any, Any] | None = None, **options: Any) -> Problem:
    """Read a user's arrays, and `pose` their problem."""
    return pose(config, read_examples(config, x, y, test), **options)


def pose(
    config: Config,
    examples: Examples,
    *,
    code: UserCode | None = None,
    features: FeatureMap | None = None,
    encode: bool = True,
) -> Problem:
    """Fit the features and the targets' scaling on examples that S leaves out, and build the model.

    Examples are chosen by a seeded permutation that ignores the data, and stay in the user's order.
    `features` is a map that was fitted on the same rows before.
    """
    code = UserCode() if code is None else code
    require_jax(code.model and code.model.definition)
    classes, everything, held_out = _labelled(config, examples)
    input_shape = everything.x.shape[1:]
    settings, set_aside, rows = _divide(config, examples)
    rows, sizes = _by_group(rows, examples.groups, config.seed)
    if scaling := _scaling(config, everything.y[set_aside]):
        everything = everything._replace(y=scaling.scaled(everything.y))
        held_out = held_out and held_out._replace(y=scaling.scaled(held_out.y))

    unlabelled = everything.x[set_aside]
    if features is None:
        form = _form_taken(replace(config, features=settings), examples, code)
        arrays = stage("feature map", lambda: fit_features(settings, unlabelled).arrays, set_aside)
        features = FeatureMap(settings, as_on_first_host(arrays), form)
    counted = everything if np.array_equal(rows, np.arange(everything.size)) else everything.take(rows)
    inputs = stage("features", lambda: features(counted.x), rows) if features.arrays else features(counted.x)
    targets = everything.y.shape[1:]
    model, unit = _sized(config.model, settings), (scaling or Scaling()).unit
    require_built_in_fits(model, example_of(inputs), len(classes), targets)
    adapter = adapt(model, code.model, example_of(inputs), classes, targets, config.seed, encode, unit)
    if adapter.task.loss and not adapter.task.per_token:
        require_bounded(adapter.task.loss, noisy_model(adapter.task).outputs, counted.y)

    def as_task_takes(inputs: Tree, y: NDArray[Any], sizes: NDArray[np.intp] | None) -> Sample:
        sample = Sample(adapter.encode(inputs), y)
        return sample if sizes is None else Groups.of(sample, sizes)

    if held_out and examples.test:
        tested, test_sizes = _by_group(np.arange(held_out.size), examples.test.groups, config.seed)
        held_out = as_task_takes(features(held_out.x[tested]), held_out.y[tested], test_sizes)
    model = replace(model, weights=adapter.provenance, outputs=adapter.outputs)
    return Problem(
        config=replace(config, features=settings, model=model),
        code=code,
        adapter=adapter,
        sample=as_task_takes(inputs, counted.y, sizes),
        inputs=inputs,
        rows=rows,
        set_aside=set_aside,
        unlabelled=unlabelled,
        aside_labels=everything.y[set_aside],
        features=features,
        classes=classes,
        scaling=scaling,
        input_shape=input_shape,
        columns=examples.formats,
        named=recognise(examples.x),
        test=held_out,
        touched=fingerprints(everything.x, np.concatenate([rows, set_aside])),
    )


def _scaling(config: Config, y_aside: NDArray[Any]) -> Scaling | None:
    if scales_targets(config):
        return Scaling.fit(y_aside, required_cap(config.model))
    return Scaling() if config.model.power else None


def _sized(model: ModelSettings, features: FeatureSettings) -> ModelSettings:
    """Fill in the sizes of a built-in model that depend on the kind of its features."""
    if model.name == "linear" and model.power and features.kind not in ("none", "scale"):
        model = replace(model, input_norm=model.input_norm or 1.0)
    is_narrow = model.name == "mlp" and features.kind == "scale" and not model.hidden
    return replace(model, hidden=_TABLE_WIDTHS if is_narrow else model.widths)


def _form_taken(config: Config, examples: Examples, code: UserCode) -> Form | None:
    """Return the form in which a user's model gets its inputs, or None if that is one array of floats."""
    settings, form, model = config.features, examples.form, code.model
    is_changed = settings.kind != "none" or settings.divisor or config.distillation.copies
    if is_changed or config.model.name in set(BUILT_IN) - set(GRAPH_MODELS) or model is None:
        if settings.integers or (form and form.parts):
            what = f"x is a {form.kind} of arrays, which" if form and form.parts else "features.integers"
            raise ValueError(
                f"{what} needs a model of your own, with no feature map, divisor or distillation before it"
            )
        return None
    if form and form.parts:
        if settings.integers is False or settings.channels_first:
            raise ValueError(
                f"the arrays of a {form.kind} reach the model as they are, so leave features.integers and "
                "features.channels_first out"
            )
        return form
    if settings.integers is False or form is None:
        return None
    row = FeatureMap(settings, {})(examples.x[np.arange(1)])
    form = replace(form, shape=row.shape[1:])
    example = jax.ShapeDtypeStruct(form.shape, form.kind)
    return form if settings.integers or takes_integers(model.definition, model.params, example) else None


def kept_rows(examples: Examples, config: Config) -> NDArray[np.intp]:
    """Return every row, or the first of each repeat if the user has called those copies."""
    return distinct_rows(examples) if config.data.repeats == "copies" else np.arange(len(examples.x))


def _divide(config: Config, examples: Examples) -> tuple[FeatureSettings, NDArray[np.intp], NDArray[np.intp]]:
    """Return the features' settings, the rows that fit them, and the rows of S. A group stays whole."""
    kept = kept_rows(examples, config)
    owners = kept if examples.groups is None else examples.groups[kept]
    names, owners = np.unique(owners, return_inverse=True)
    rows = "distinct rows" if config.data.repeats == "copies" else "rows"
    noun = rows if examples.groups is None else "groups"
    if (used := config.data.examples or len(names)) > len(names):
        raise ValueError(f"data.examples is {used}, but there are only {len(names)} {noun}")
    settings = choose_features(config, examples.x.shape[1:], used, examples.is_frame, examples.is_bytes)
    if used - (aside := settings.set_aside or 0) < FEWEST_EXAMPLES:
        raise ValueError(
            f"too few {noun}: {used}, of which {aside} fit the features; a bound needs {FEWEST_EXAMPLES} more"
        )
    places = np.argsort(generator(config.seed, "rows").permutation(len(names)))[owners]
    in_order = np.argsort(places, kind="stable")
    return settings, kept[in_order[places[in_order] < aside]], kept[(aside <= places) & (places < used)]


def _by_group(
    rows: NDArray[np.intp], groups: NDArray[np.intp] | None, seed: int
) -> tuple[NDArray[np.intp], NDArray[np.intp] | None]:
    return (rows, None) if groups is None else gathered(rows, groups, generator(seed, "rows of a group"))


def _labelled(config: Config, examples: Examples) -> tuple[NDArray[Any], Sample, Sample | None]:
    """Return the classes, and the checked training and test rows."""
    refuse(label_clashes(config))
    if examples.per_token and config.data.threshold is not None:
        raise ValueError("data.threshold needs one label for each example, and y has one for each position")

    def labels(part: Examples, name: str) -> Any:
        if config.model.power:
            return as_targets(part.y, name)
        return part.y if config.data.threshold is None else binarised(part.y, config.data.threshold)

    y, test = labels(examples, "y"), examples.test
    classes = np.zeros(0) if is_regression(config, y) else classes_of(y, config.model.classes)
    precision = np.float64 if config.model.power else np.float32  # until they are scaled
    everything = as_sample(examples.x, y, classes, "", precision)
    held_out = (
        None if test is None else as_sample(test.x, labels(test, "test y"), classes, "test ", precision)
    )
    if held_out and held_out.y.shape[1:] != everything.y.shape[1:]:
        raise ValueError(
            f"rows of test y have shape {held_out.y.shape[1:]}, but y's have {everything.y.shape[1:]}"
        )
    if config.data.shuffle_labels:
        shuffle = generator(config.seed, "shuffled labels").permutation
        everything = everything._replace(y=shuffle(everything.y))
        held_out = held_out and held_out._replace(y=shuffle(held_out.y))
    return classes, everything, held_out

"""Turn any model into a Task, with the premises that its weights and its code bring."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.devices import spread
from stable_priors._runtime.keys import stream
from stable_priors._runtime.memory import require_drawable
from stable_priors._runtime.weights import Weights
from stable_priors.certificate import Premise
from stable_priors.data.trees import Tree
from stable_priors.models.aggregate import SignTask
from stable_priors.models.architectures import Architecture, Arrays, architecture_of, named
from stable_priors.models.frozen import split_frozen
from stable_priors.models.graphs import PADDING, shape_taken
from stable_priors.models.inputs import Example, Signature, is_array, reals, shape_of
from stable_priors.models.losses import CappedError, Loss, on_sample_labels
from stable_priors.models.outputs import as_logits, kind_of_outputs, one_example
from stable_priors.models.program import embedded_arrays
from stable_priors.models.regression import LinearRegression, linear_regressor
from stable_priors.models.tasks import Apply, Task, build_task, built_in
from stable_priors.models.tokens import token_error
from stable_priors.models.trainable import check_arrays, partition, unseen_weights
from stable_priors.models.whole import WholeModel
from stable_priors.settings.tables import (
    BUILT_IN,
    CUSTOM,
    GRAPH_MODELS,
    ModelSettings,
    NamedLoss,
    Outputs,
    Provenance,
)

_ENCODED_AT_ONCE = 32

_OWN_CODE = Premise("own-code", "stated", "the model's code was written without looking at the sample")
_OWN_LOSS = Premise("own-loss", "stated", "the loss was fixed without the sample, and is clipped to [0, 1]")
_NAMED_LOSS = Premise("named-loss", "stated", "the loss and its cap were fixed without the sample")
_INDEPENDENT = Premise(
    "independent-weights", "stated", "the weights that were supplied do not depend on the sample"
)
_UNSEEN_INITIAL = Premise("unseen-initial", "stated", "the initial weights have not seen the sample")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """A model with what goes with it, as one object that the command line can import.

    Args:
        definition: What `certify` takes as `model`.
        params: Some or all of its arrays.
        weights: Where they come from: "independent" or "trained-on-sample".
        trainable: Patterns of the names of the arrays to certify.
        loss: `loss(outputs, y)` for one example, with values in [0, 1], or a named loss.
        initial: The weights that training on the sample began from.
    """

    definition: Any
    params: Any = None
    weights: Provenance | None = None
    trainable: str | Sequence[str] | None = None
    loss: Callable[[jax.Array, jax.Array], Any] | NamedLoss | None = None
    initial: Any = None


@dataclass(frozen=True)
class Adapter:
    task: Task
    shape: tuple[int, ...]  # of one example's features, if they are one array
    whole: WholeModel  # what the task is cut from
    start: Weights | None = None  # the displacement to weights that were trained on S
    encode: Callable[[Tree], Tree] = lambda x: x  # from features to the task's inputs
    fingerprint: str | None = None  # of the frozen arrays that were supplied
    provenance: Provenance | None = None  # of the arrays that were not drawn here, if there are any
    outputs: Outputs | None = None  # what a user's own classifier returns

    def displacement(self, params: Any, origin: str) -> Weights:
        """Return how far the trained arrays of `params` lie from the initial weights."""
        arrays, initial = named(params), self.task.initial
        check_arrays({name: arrays.get(name) for name in initial}, initial, origin)
        return {name: np.asarray(arrays[name], np.float32) - np.asarray(initial[name]) for name in initial}


def adapt(
    settings: ModelSettings,
    model: Model | None,
    example: Example,
    classes: NDArray[Any],
    targets: tuple[int, ...],
    seed: int,
    encode: bool = True,
    unit: float = 1.0,
) -> Adapter:
    """Build the task for features like `example`. Regression has no `classes`; `targets` is one y's shape.

    With `encode`, a frozen front of the model runs once for each example, outside the task. Under a named
    loss, the task's targets have been divided by `unit`.
    """
    model, own_code = model or Model(None), settings.name not in BUILT_IN
    shape, positions = shape_taken(settings, example), targets if len(classes) else ()
    is_plain = not own_code and is_array(example) and model.params is None and not settings.trainable
    is_linear_regressor = settings.name == "linear" and settings.power
    if is_plain and settings.loss == "zero-one":
        task = build_task(settings, shape, len(classes), seed)
        whole = WholeModel(*built_in(settings, shape, len(classes)))
        return Adapter(SignTask(**vars(task)).sealed() if settings.name == "binary" else task, shape, whole)
    if settings.name == "binary":
        raise ValueError("binary's closed form takes no params, trainable or loss")

    outputs = None
    if own_code:
        source, apply, outputs = _own_model(settings, model, example, len(classes), positions)
    elif is_linear_regressor:
        source, apply = linear_regressor(settings, shape)
    else:
        source, apply = built_in(settings, shape, len(classes) or math.prod(targets))
    supplied = source.own | ({} if model.params is None else named(model.params))
    check_arrays(supplied, source.shapes, "params")
    embedded = _embedded_arrays(source, apply, example)
    if (supplied or embedded) and settings.weights is None:
        raise ValueError(
            "the model has weights that were not drawn here, so say where they come from: "
            'weights="independent" if they have not seen this sample, or weights="trained-on-sample"'
        )

    provenance = settings.weights if supplied or embedded else None
    drawn = source.draw(stream(seed, "initial weights")) if source.draw else {}
    arrays = jax.tree.map(jnp.asarray, drawn | supplied)
    if provenance == "trained-on-sample":
        if settings.trainable or embedded:
            raise ValueError(
                "every weight that was trained on the sample must be in the posterior, so none can be "
                "left out of `trainable` or written into the model's code; pass them all as params"
            )
        trained, frozen = unseen_weights(arrays, drawn, model.initial, seed)
    else:
        trained, frozen = partition(arrays, source, settings.trainable)

    whole = WholeModel.of(source, apply, trained, frozen, example)
    apply = whole.apply if frozen or whole.variances or whole.rounded else apply  # else share compiled code
    loss = token_error if positions else _loss(settings, model, classes, unit)
    inputs = None if example == reals(shape) else Signature.of(example)
    premises = _premises(settings, model, provenance)
    task = Task(trained, apply, shape, len(classes), None, loss, targets, premises, inputs=inputs)
    task = task if own_code or frozen else replace(task, built_in=settings)
    task = LinearRegression.of(task) if is_plain and is_linear_regressor else task
    fingerprint = fingerprint_of([*(frozen[name] for name in sorted(frozen) if name in supplied), *embedded])
    made = replace(
        _freeze(task, whole, encode), fingerprint=fingerprint, provenance=provenance, outputs=outputs
    )
    if provenance == "trained-on-sample":
        return replace(made, start=made.displacement(arrays, "params"))
    return made


def require_built_in_fits(
    settings: ModelSettings, example: Example, classes: int, targets: tuple[int, ...]
) -> None:
    """Refuse a built-in model that cannot take these examples, or whose weights would not fit in memory."""
    if settings.name not in BUILT_IN:
        return
    if not (shape := shape_taken(settings, example)) and not is_array(example):
        raise ValueError(f"{settings.name} takes one array; join those of x, or pass a model of your own")
    if classes and targets:
        raise ValueError(
            f"y needs one label for each example, got rows of shape {targets}; a label for each position "
            "needs a model of your own"
        )
    source, _ = built_in(settings, shape, classes or math.prod(targets))
    require_drawable(source.shapes)


def _own_model(
    settings: ModelSettings, model: Model, example: Example, classes: int, positions: tuple[int, ...]
) -> tuple[Architecture, Apply, Outputs | None]:
    """Return a user's model as a function of one example. A classifier's outputs are made logits."""
    source = architecture_of(model.definition, model.params, example)
    require_drawable(source.shapes if source.draw else {})
    if settings.loss == "zero-one":
        apply = one_example(source, example, classes, positions)
        outputs = settings.outputs or kind_of_outputs(apply, source, example)
        return source, as_logits(apply, outputs), outputs
    apply = one_example(source, example, None)
    if settings.power and (count := jax.eval_shape(apply, source.shapes, example).size) != 1:
        raise ValueError(f"the loss {settings.loss} needs a model with one output, and this has {count}")
    return source, apply, None


def _premises(settings: ModelSettings, model: Model, provenance: Provenance | None) -> tuple[Premise, ...]:
    needed = {
        _OWN_CODE: settings.name not in BUILT_IN,
        _OWN_LOSS: settings.loss == CUSTOM,
        _NAMED_LOSS: settings.power is not None,
        PADDING: settings.name in GRAPH_MODELS,
        _INDEPENDENT: provenance == "independent",
        _UNSEEN_INITIAL: provenance == "trained-on-sample" and model.initial is not None,
    }
    return tuple(premise for premise, is_needed in needed.items() if is_needed)


def _loss(settings: ModelSettings, model: Model, classes: NDArray[Any], unit: float) -> Loss | None:
    if settings.loss == CUSTOM:
        return on_sample_labels(model.loss if callable(model.loss) else _absent_loss, classes)
    return CappedError.of(settings, unit) if settings.power else None


def _absent_loss(outputs: jax.Array, y: jax.Array) -> jax.Array:
    """A run that is loaded without its loss can still predict. NaN would be scored as the worst loss."""
    return jnp.nan * outputs.sum()


def _freeze(task: Task, whole: WholeModel, split: bool) -> Adapter:
    frozen = whole.frozen
    halves = split_frozen(task.apply, task.initial, frozen, task.example) if frozen and split else None
    if halves is None:
        return Adapter(task.sealed(), task.shape, whole)

    def encode_one(x: Tree, frozen: Arrays) -> Tree:
        return halves.encode(frozen, x)

    def encode(x: Tree) -> Tree:
        return spread(encode_one, x, frozen, width=_ENCODED_AT_ONCE, label="Frozen layers")

    inputs = None if is_array(halves.example) else Signature.of(halves.example)
    back = replace(task, apply=halves.apply, shape=shape_of(halves.example), inputs=inputs)
    return Adapter(back.sealed(), task.shape, whole, encode=encode)


def _embedded_arrays(source: Architecture, apply: Apply, example: Example) -> list[NDArray[Any]]:
    """Return the arrays that the model's code holds, as a factory that loads a checkpoint does."""
    programs = [jax.make_jaxpr(apply)(source.shapes, example)]
    programs += [jax.make_jaxpr(source.draw)(stream(0, "shapes"))] if source.draw else []
    return [array for program in programs for array in embedded_arrays(program)]


def fingerprint_of(arrays: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if not jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()

"""`task`: from any model and a sample to the Task that every later stage takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pydantic.dataclasses import dataclass

from stable_priors._runtime.meshes import off_mesh
from stable_priors.data.sample import Sample, are_targets
from stable_priors.models.adapter import Model, adapt, require_built_in_fits
from stable_priors.models.fitting import checked_rows, require_labels
from stable_priors.models.importing import imported
from stable_priors.models.inputs import Example, Signature, example_of, is_array, is_real, reals
from stable_priors.models.integers import takes_integers
from stable_priors.models.losses import require_bounded
from stable_priors.models.noise import noisy_model
from stable_priors.models.tasks import Task
from stable_priors.settings.parsing import parse
from stable_priors.settings.tables import (
    BUILT_IN,
    CHECKED,
    CUSTOM,
    SIZES,
    ModelSettings,
    NamedLoss,
    Outputs,
    Provenance,
    Seed,
)


@dataclass(frozen=True, config=CHECKED)
class _Arguments:
    seed: Seed
    model: ModelSettings


@off_mesh
def task(
    model: Any,
    sample: Sample,
    seed: int = 0,
    *,
    params: Any = None,
    weights: Provenance | None = None,
    initial: Any = None,
    trainable: str | Sequence[str] | None = None,
    loss: Callable[[jax.Array, jax.Array], Any] | NamedLoss | None = None,
    loss_cap: float | None = None,
    classes: int | None = None,
    outputs: Outputs | None = None,
    integers: bool | None = None,
    **sizes: Any,
) -> Task:
    """Make the task of training `model` on examples like those of `sample`.

    The task depends on the sample only through its shapes, its dtypes and, unless `classes` is given, its
    largest label. No feature map is applied, targets are not scaled, and frozen layers run inside
    `Task.apply`.

    Args:
        model: A built-in's name, a Linen module, an NNX module or a function from `nnx.Rngs` to one, a
            function `apply(params, x)`, a `Model`, or `package.module:name` for any of those.
        sample: Its y holds class indices: one for each row, or one for each position, where -100 does not
            count. With `loss`, floats are regression targets.
        seed: Fixes the initial weights.
        params: Some or all of the model's arrays. The rest are drawn from `seed`.
        weights: Where arrays that were not drawn here come from: "independent" of this sample, or
            "trained-on-sample", in which case the task starts from other weights.
        initial: With "trained-on-sample", the weights that training began from, if they have not seen S.
        trainable: Patterns of the names of the arrays to certify, such as "head". The rest stay frozen.
        loss: `loss(outputs, y)` for one example, with values in [0, 1], or "absolute" or "squared" for
            regression; by default the error rate.
        loss_cap: The error, in the units of y, at which a named loss reaches 1.
        classes: How many there are; by default, one more than the largest label.
        outputs: Whether your classifier returns "logits" or "probabilities"; by default, read off its code.
        integers: Whether an x that is one array of whole numbers reaches your model as it is, or as floats;
            by default, read off its code.
        **sizes: A built-in's settings, such as `hidden`, `channels`, `dense`, `activation` or `bias`.

    Returns:
        The task, with the premises that its code and its weights bring.

    Raises:
        ValueError: If the model does not fit the sample, or an argument would be ignored.
    """
    x, y = checked_rows(sample)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((x, y))):
        raise ValueError("a task is made outside jit, and then passed in as an argument")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(x)):
        raise ValueError("x must be finite, and holds NaN or infinity")
    found = imported(model)
    parts = {"params": params, "weights": weights, "initial": initial, "trainable": trainable, "loss": loss}
    given = {name: part for name, part in parts.items() if part is not None}
    bundle = replace(found if isinstance(found, Model) else Model(found), **given)
    settings, seed = _settings(bundle, classes, outputs, loss_cap, sizes, seed)

    labels, targets, example = _classes(np.asarray(y), settings), y.shape[1:], example_of(x)
    taken = _as_taken(example, bundle, settings, integers)
    require_built_in_fits(settings, taken, len(labels), targets)
    adapter = adapt(settings, bundle, taken, labels, targets, seed, encode=False)
    if bundle.initial is not None and adapter.provenance != "trained-on-sample":
        raise ValueError('initial would be ignored, as it only goes with weights="trained-on-sample"')
    if bundle.weights == "trained-on-sample" and not adapter.provenance:
        raise ValueError(
            'weights="trained-on-sample" would be ignored, as no weights were given; pass params'
        )
    made = adapter.task if taken == example else _on_floats(adapter.task, example)
    made.require_fits(sample)
    if bundle.loss and made.loss:
        require_bounded(made.loss, noisy_model(made).outputs, np.asarray(y))
    return made


def _settings(
    model: Model,
    classes: int | None,
    outputs: Outputs | None,
    cap: float | None,
    sizes: dict[str, Any],
    seed: int,
) -> tuple[ModelSettings, int]:
    """Check the arguments as `certify` checks its settings."""
    name = model.definition if isinstance(model.definition, str) else CUSTOM
    loss = CUSTOM if callable(model.loss) else model.loss
    values: dict[str, Any] = {"name": name, "classes": classes, "outputs": outputs, "loss": loss}
    values |= {"weights": model.weights, "trainable": model.trainable, "loss_cap": cap}
    unread = [size for size in sizes if size not in SIZES.get(name, ())]
    unread += ["outputs"] if outputs and (name in BUILT_IN or loss) else []
    given = {key: one for key, one in (sizes | values).items() if one is not None}
    checked = parse(_Arguments, {"seed": seed, "model": given})
    if loss == CUSTOM and not callable(model.loss):
        raise ValueError('loss must be a function, "absolute" or "squared"')
    if not checked.model.power:
        unread += [name for name in ("loss_cap", "input_norm") if name in given]
    if unread:
        raise ValueError(f"{', '.join(unread)} would be ignored by this model and loss; leave it out")
    if isinstance(checked.model.classes, tuple):
        raise ValueError(f"a sample holds class indices, so classes is their number, got {classes!r}")
    return checked.model, checked.seed


def _classes(y: np.ndarray, settings: ModelSettings) -> np.ndarray:
    """Return each class's index, or none for regression."""
    if settings.power and y.ndim != 1:
        raise ValueError(f"a named loss needs one target for each example, and y has shape {y.shape}")
    if settings.power or (settings.loss == CUSTOM and are_targets(y)):
        if settings.classes:
            raise ValueError("classes would be ignored, as y holds real targets")
        return np.zeros(0)
    if y.ndim > 2 or y.shape[1:] == (1,):
        raise ValueError(f"y needs one label for each example or each position, got shape {y.shape}")
    largest = int(y.max()) if y.dtype.kind in "iu" else 1
    count = settings.classes if isinstance(settings.classes, int) else largest + 1
    if count < 2:
        raise ValueError("y needs at least two classes; if some do not occur in it, pass classes=")
    require_labels(y, count, y.shape[1:])
    return np.arange(count)


def _as_taken(example: Example, model: Model, settings: ModelSettings, integers: bool | None) -> Example:
    """Return the example as the model itself gets it."""
    is_own = settings.name not in BUILT_IN
    if integers is not None and not (is_own and is_array(example) and not is_real(example)):
        raise ValueError("integers would be ignored, as it is for your own model on an array of integers")
    if not is_array(example):
        return example
    if is_own and not is_real(example) and integers is None:
        integers = takes_integers(model.definition, model.params, example)
    return example if integers else reals(example.shape)


def _on_floats(task: Task, example: Example) -> Task:
    def apply(weights: Any, x: jax.Array) -> jax.Array:
        return task.apply(weights, x.astype(jnp.float32))

    return replace(task, apply=apply, inputs=Signature.of(example)).sealed()

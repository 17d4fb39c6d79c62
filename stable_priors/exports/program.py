"""A fixed predictor as one `jax.export` program: the feature map, the model, and the choice of a class."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._util.optional import known
from stable_priors._util.text import shortened
from stable_priors.data.arranging import arranged
from stable_priors.data.forms import Form
from stable_priors.data.trees import Tree
from stable_priors.exports.interface import Interface, argument_of
from stable_priors.models.architectures import Arrays
from stable_priors.pipeline.result import Result

PLATFORMS = ("cpu", "cuda", "tpu")


def program_of(result: Result, interface: Interface) -> tuple[jax.export.Exported, Arrays]:
    """Return `program(weights, x)` and its weights. The feature map's arrays are constants inside it."""
    arrays, call = result._arrays, known(result.adapter).whole.call
    # A module's random keys are not weights, and safetensors has no type for them.
    keys = {name: one for name, one in arrays.items() if jnp.issubdtype(one.dtype, jax.dtypes.prng_key)}
    weights = {name: np.array(one, order="C") for name, one in arrays.items() if name not in keys}

    def predict(weights: Arrays, x: Any) -> dict[str, jax.Array]:
        outputs = jax.vmap(call, (None, 0))(weights | keys, _features(result, interface, x))
        if interface["scaling"]:  # float32 cannot hold a far origin, so the caller adds it
            return {"outputs": outputs}
        return {"predictions": _predictions(result, interface, outputs), "outputs": outputs}

    try:
        with jax.default_matmul_precision("highest"), _without_source_paths():
            lower = jax.export.export(jax.jit(predict), platforms=PLATFORMS)
            return lower(weights, argument_of(result, interface)), weights
    except Exception as error:  # the user's own code
        raise ValueError(
            f"the model cannot be lowered for {', '.join(PLATFORMS)} and any batch size: "
            f"{type(error).__name__}: {shortened(str(error), 300)}"
        ) from error


def _predictions(result: Result, interface: Interface, outputs: jax.Array) -> Any:
    """Return class indices, or what a user's own loss takes."""
    task = result._task
    if interface["classes"]:
        return outputs.reshape(outputs.shape[0], *task.targets, -1).argmax(-1)
    return result.data.predictions(task, outputs)  # type: ignore[arg-type]


def _features(result: Result, interface: Interface, x: Any) -> Tree:
    features, settings = result.features, result.features.settings
    if features.form and features.form.parts:
        return _nested(features.form, [x[one["name"]] for one in interface["arrays"]])
    (rows,) = jax.tree.leaves(x)
    if not interface["centring"]:
        rows = arranged(rows, settings.channels_first, settings.divisor)
    return rows if features.form else features.traced(rows)


def _nested(form: Form, arrays: list[jax.Array]) -> Tree:
    return jax.tree.unflatten(jax.tree.structure(form.no_rows()), arrays)  # a form packs as JAX flattens


@contextmanager
def _without_source_paths() -> Iterator[None]:
    """JAX would write the path of every file on the stack into the program."""
    name = "jax_traceback_in_locations_limit"
    before = jax.config.values[name]
    jax.config.update(name, 0)
    try:
        yield
    finally:
        jax.config.update(name, before)

"""What an exported program takes, and what has to be done to raw inputs before it."""

from dataclasses import asdict
from typing import Any

import jax

from stable_priors.data.forms import Form
from stable_priors.pipeline.result import Result

Interface = dict[str, Any]


def interface_of(result: Result) -> Interface:
    """Describe the inputs and the classes as plain data, which `standalone.Predictor` reads.

    Inputs that need work outside the program go in under a name, so raw ones cannot be passed by mistake.
    """
    facts, features, task = result.data, result.features, result._task
    form, encoding, shape = facts.form or Form("float32"), features.encoding, facts.input_shape
    if facts.columns:
        shape = (len(encoding.is_number) if encoding else sum(one.is_used for one in facts.columns),)
    leaves = list(form.leaves()) if form.parts else [((), Form(form.kind, shape))]
    centring = {
        name: features.arrays[name].tolist() for name in ("origin", "unit") if name in features.arrays
    }
    arranging = {"channels_first": features.settings.channels_first, "divisor": features.settings.divisor}
    name = "encoded" if encoding else "x"
    return {
        "classes": facts.classes if task.is_zero_one or task.per_token else None,
        "scaling": asdict(facts).get("scaling"),  # a regression's origin and unit
        "columns": facts.columns and [asdict(one) for one in facts.columns],
        "encoding": encoding and encoding.to_array().item(),
        "arrays": [
            {"name": "/".join(map(str, path)) or name, "path": path, "shape": leaf.shape, "dtype": leaf.kind}
            for path, leaf in leaves
        ],
        "centring": centring | arranging if centring else None,
        "is_bare": not (form.parts or encoding or centring),
    }


def argument_of(result: Result, interface: Interface) -> Any:
    """The shapes and dtypes of the program's x, with any number of rows."""
    (rows,) = jax.export.symbolic_shape("rows")
    if interface["centring"]:
        return {"centred": jax.ShapeDtypeStruct((rows, *result.features.arrays["origin"].shape), "float32")}
    arrays = {
        one["name"]: jax.ShapeDtypeStruct((rows, *one["shape"]), one["dtype"]) for one in interface["arrays"]
    }
    return arrays["x"] if interface["is_bare"] else arrays

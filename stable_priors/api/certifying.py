"""`certify`: the pipeline, with a user's arguments at one end and an optional run folder at the other."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import optax

from stable_priors._runtime.meshes import off_mesh
from stable_priors.api.arguments import settings_and_code
from stable_priors.pipeline.request import Request
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.run import run_pipeline
from stable_priors.pipeline.user_code import gather
from stable_priors.priors.recipe import Recipe
from stable_priors.report.siblings import cost_of_choosing
from stable_priors.runs.resuming import run_into
from stable_priors.runs.siblings import siblings
from stable_priors.settings.config import ConfigSource
from stable_priors.settings.tables import NamedLoss, Predictor, Provenance


@off_mesh
def certify(
    model: Any,
    x: Any,
    y: Any,
    *,
    prior: str | Recipe | type[Recipe] | None = None,
    predictor: Predictor | None = None,
    per_class: bool | None = None,
    delta: float | None = None,
    seed: int | None = None,
    params: Any = None,
    weights: Provenance | None = None,
    initial: Any = None,
    trainable: str | Sequence[str] | None = None,
    loss: Callable[[jax.Array, jax.Array], Any] | NamedLoss | None = None,
    loss_cap: float | None = None,
    features: str | None = None,
    tune_for: str | None = None,
    optimiser: str | optax.GradientTransformation | None = None,
    rule: Any = None,
    objective: Any = None,
    posterior: Any = None,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    callback: Callable[[dict[str, float]], Any] | None = None,
    config: ConfigSource = None,
    out: str | Path | None = None,
) -> Result:
    """Train a predictor on (x, y), and bound its true risk.

    Args:
        model: A built-in's name, a Linen module, an NNX module or a function from `nnx.Rngs` to one, a
            function `apply(params, x)`, or a `Model`. None takes it from `config`.
        x: One row of real numbers, or one image, for each example.
        y: One label for each example: whole numbers or words. With `loss`, floats are regression targets.
        prior: A kind's name, a `CrossFit`, `Split` or `Stable`, or a `Recipe` of your own. By default
            "proved" for "linear", "split" for "binary" and "trajectory" or "cross-fit" for any other network.
        predictor: "random" draws fresh weights for each input, and is the default. "fixed" is one network
            with its exact risk, and by default takes the trajectory prior. "mean" is the posterior's mean, by
            a margin bound, and by default takes cross-fit. Unless the model is "linear", "shel" or "relu",
            that covers only the last layer's mean, and earlier layers are still drawn.
        per_class: Whether to bound each class's error and the balanced error too, jointly with the headline.
        delta: The probability that the bound is allowed to be wrong; by default 0.05.
        seed: Fixes every random choice; by default 0.
        params: Some or all of the model's arrays. The rest are drawn from `seed`.
        weights: Where arrays that were not drawn here come from: "independent" of this sample, or
            "trained-on-sample", which only starts the posterior.
        initial: With "trained-on-sample", the weights that training began from, if they have not seen S.
        trainable: Patterns of the names of the arrays to certify, such as "head". The rest stay frozen.
        loss: `loss(outputs, y)` for one example, with values in [0, 1]; by default the 0-1 loss. For
            regression, "absolute" is min(|error|, loss_cap) / loss_cap, and "squared" is its square.
        loss_cap: That cap, in the target's units. Choose it without looking at the sample.
        features: The fixed feature map.
        tune_for: "theorem4", "theorem5" or "theorem6", to make that the headline and train for it.
        optimiser: What trains the prior: a name, or an Optax object with its own learning rate.
        rule: A `Rule` of your own, to train for and to certify by.
        objective: What the posterior descends on: a name, or an `Objective` of your own.
        posterior: A `PosteriorFamily` of your own, in place of the diagonal Gaussian.
        groups: For each row, the patient, user or the like that it belongs to. The bound then counts groups.
            For a column of a data frame, set `data.group`.
        test: Held-out (x, y), read only to report `test_risk`.
        callback: Is called with each row of `history`, as a dict, while the posterior trains.
        config: Any other settings, as nested tables, a TOML file or a `Config`. The arguments override it.
        out: A run folder to write. Unless the run has code of the user's, the same call resumes it if it
            was interrupted, and returns it if it is whole.
    """
    settings, parts = settings_and_code(locals())
    request = Request.of(*gather(settings, **parts), x, y, test, groups)
    if out is None:
        return run_pipeline(request)
    result = run_into(Path(out), request)
    if others := siblings(Path(out)):
        warnings.warn(cost_of_choosing(others), stacklevel=3)
    return result

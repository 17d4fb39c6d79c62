"""Carry a run's certificate over to any other predictor, by how often the two disagree on fresh inputs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from stable_priors.certificate import Premise
from stable_priors.data.examples import Examples
from stable_priors.data.independence.overlap import Fingerprints, require_fresh
from stable_priors.methods.black_box import Predict, labels_from, on_host
from stable_priors.methods.held_out import Transfer, bound_rate
from stable_priors.pipeline.new_rows import ANSWERS, counted_rows, given_settings
from stable_priors.pipeline.premises import answers
from stable_priors.settings.config import ConfigSource, configure

if TYPE_CHECKING:
    from stable_priors.pipeline.result import Result

_FRESH = Premise(
    "fresh-inputs",
    "stated",
    "the fresh inputs are further draws from the sample's distribution, and shaped neither predictor",
)


def transfer(
    result: "Result", predict: Predict, x: Any, delta: float, searched: int, config: ConfigSource
) -> Transfer:
    touched, facts = _require_transferable(result), result.data
    settings = configure(result.config, given_settings(config, ANSWERS, "transfer"))
    inputs = facts.read(rows := on_host(x), result.features, result.format)
    require_fresh(inputs, touched, settings.data.repeats == "real")
    certified = result.predict(rows)  # first, in case `predict` changes x in place
    labels = labels_from(predict, x, len(inputs))
    if strays := set(np.unique(labels).tolist()) - set(facts.classes):
        raise ValueError(
            f"predict gives the label {min(strays)!r}, and the run's classes are {facts.classes!r:.200}"
        )
    counted = counted_rows(Examples(inputs, labels, form=facts.form), settings)
    stated = _FRESH, *answers(settings, facts.columns)
    return Transfer(
        result.certificate, bound_rate((labels != certified)[counted], delta, searched, None, stated)
    )


def _require_transferable(result: "Result") -> Fingerprints:
    """Return the fingerprints of the run's rows, if its certificate is about one label of one new row."""
    if result.config.model.loss != "zero-one" or result.data.target_shape:
        raise ValueError("transfer needs the 0-1 loss with one label for each row, and this run has another")
    if result.config.data.group:
        raise ValueError(
            "transfer needs the 0-1 loss of independent rows. This run counts groups, and cannot tell a new "
            "group from new rows of an old one; give labelled new groups to certify_hold_out"
        )
    if result.touched is None:
        raise ValueError(
            "this run was saved without fingerprints of its rows, so it cannot tell them from fresh ones; "
            "certify again, into a new folder"
        )
    return result.touched

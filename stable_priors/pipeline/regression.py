"""What a run's settings say of its labels: classes, or targets under a named loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors.data.sample import are_targets
from stable_priors.data.targets import look_measured
from stable_priors.settings.config import Config
from stable_priors.settings.tables import BUILT_IN, CUSTOM


def is_regression(config: Config, y: Any) -> bool:
    if config.model.loss != CUSTOM:
        return bool(config.model.power)
    return config.data.label_kind == "targets" if config.data.label_kind else are_targets(y)


def scales_targets(config: Config) -> bool:
    """A model that was trained on the sample gives its targets in their own units already."""
    model = config.model
    wanted = model.weights != "trained-on-sample" if model.scale_targets is None else model.scale_targets
    return bool(model.power) and wanted


def label_clashes(config: Config) -> Iterator[str]:
    data, model = config.data, config.model
    if model.power and data.label_kind == "classes":
        yield f'the loss {model.loss} needs real targets, and data.label_kind is "classes"; leave one out'
    if model.loss == "zero-one" and data.label_kind == "targets":
        yield 'data.label_kind is "targets", which need a loss; name one with --loss, or in Python loss='
    if data.threshold is not None and (model.power or data.label_kind == "targets"):
        yield "data.threshold makes two classes, and this run is a regression; leave one of them out"
    if model.power and config.distillation.copies:
        yield "distillation needs a model with one logit for each class"


def require_classes(config: Config, labels: NDArray[Any]) -> None:
    """Refuse labels that have each been made a class, though they look like measurements."""
    model = config.model
    is_said = config.data.label_kind or model.classes
    takes_numbers = model.loss == CUSTOM and model.name not in BUILT_IN  # with whatever outputs it has
    if is_said or takes_numbers or labels.dtype.kind not in "iuf" or not look_measured(labels):
        return
    remedy = (
        'For your own loss to take them as targets, set data.label_kind = "targets"'
        if model.loss == CUSTOM
        else "For regression, give --loss absolute or --loss squared, with --loss-cap (in Python, loss= and "
        "loss_cap=)"
    )
    raise ValueError(
        f"the labels look like measurements, not classes: {len(np.unique(labels)):,} values from "
        f"{labels.min():g} to {labels.max():g}, in {len(labels):,} rows. {remedy}. If they are classes, set "
        'data.label_kind = "classes"'
    )

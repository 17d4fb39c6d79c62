"""Refuse a run that cannot fit in memory: from its data's shapes first, and in full before any training."""

import math

from stable_priors._runtime.devices import is_cpu
from stable_priors._runtime.memory import bytes_of, require_memory
from stable_priors._util.optional import known
from stable_priors.data.examples import Examples
from stable_priors.data.shards import share_of_a_device
from stable_priors.data.table import Table
from stable_priors.descent.chunks import chunk_size, numbers_held
from stable_priors.pipeline.default_features import choose_features
from stable_priors.pipeline.setup import Setup
from stable_priors.settings.config import Config

_TRAINING_COPIES = 16  # of the weights: mean and scale, their gradients and Adam's moments, old and new
_NUMBER = 4  # bytes
_FEWER_EXAMPLES = "lower data.examples (--examples)"


def require_room_for_data(config: Config, examples: Examples) -> None:
    """Refuse before the rows are screened or copied. What shapes alone cannot tell is counted as nothing."""
    x = examples.x
    each = 1 if examples.groups is None else len(x) / (int(examples.groups.max()) + 1)  # rows in an example
    used = min(round((config.data.examples or len(x)) * each), len(x))  # with any copies, not yet found
    settings = choose_features(config, x.shape[1:], used, examples.is_frame, examples.is_bytes)
    m = max(used - (settings.set_aside or 0), 0)
    rows = m * _NUMBER * (len(x.used) if isinstance(x, Table) else math.prod(x.shape[1:]))
    copied = rows if m < len(x) else 0  # until the features are made
    is_projected = settings.kind in ("pca", "scattering") or settings.kernel
    features = 0 if is_projected else rows
    may_shrink = config.model.trainable or examples.form  # by frozen layers, or as small integers
    sample = 0 if may_shrink else share_of_a_device(features)
    on_host = copied + (0 if settings.kind == "none" else features)
    if is_cpu() and settings.kind != "none":  # the device's copy takes the place of that one
        on_host -= min(copied, sample)
    require_memory(sample, "this run", _FEWER_EXAMPLES, on_host)


def require_room(setup: Setup) -> None:
    """Estimate the run's largest parts, and name the setting behind the greatest if they do not fit."""
    problem, (centres, snapshots) = setup.problem, setup.recipe.copies()
    task, m = problem.task, problem.sample.size
    weights, example = bytes_of(task.initial), _NUMBER * numbers_held(task)
    batch, chunk = min(known(problem.config.posterior.batch_size), m), min(chunk_size(task), m)
    on_host = centres * weights
    parts = {
        _FEWER_EXAMPLES: share_of_a_device(bytes_of(problem.sample)),
        "use a smaller model, or fewer trainable weights": (_TRAINING_COPIES + snapshots) * weights
        + chunk * example,
        "shorten the grids prior.steps and prior.learning_rate, or lower prior.folds": on_host,
        "lower posterior.batch_size": max(batch - chunk, 0) * example,
    }
    require_memory(sum(parts.values()) - on_host, "this run", max(parts, key=parts.__getitem__), on_host)

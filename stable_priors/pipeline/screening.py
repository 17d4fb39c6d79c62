"""What a new run must pass before it is trained. `verify` spares a stored run these refusals."""

from collections.abc import Iterator

from stable_priors.data.cells import folded
from stable_priors.data.columns import refuse
from stable_priors.data.datasets import kind_of
from stable_priors.data.examples import Examples
from stable_priors.data.independence import require_independent
from stable_priors.data.labels import SPREADSHEET_ERROR
from stable_priors.data.sample import as_array
from stable_priors.data.sheets import is_position
from stable_priors.data.table import require_more_than_text
from stable_priors.hosts import require_same
from stable_priors.pipeline.footprint import require_room_for_data
from stable_priors.pipeline.problem import Problem, pose
from stable_priors.pipeline.regression import require_classes
from stable_priors.pipeline.user_code import UserCode
from stable_priors.settings.config import Config

_HOLD_GROUPS = (".npz", ".npy", "/")  # the kinds of source in which data.group names an array


def screened(config: Config, code: UserCode, examples: Examples) -> Problem:
    """Pose the problem, unless its rows are unsound or an argument would be ignored."""
    require_same(lambda: examples.sha256, "examples differ")
    require_room_for_data(config, examples)
    require_sound(config, examples)
    return require_used(pose(config, examples, code=code), config)


def require_used(problem: Problem, config: Config) -> Problem:
    model = problem.code.model
    if model and model.initial is not None and problem.adapter.provenance != "trained-on-sample":
        raise ValueError('initial would be ignored, as it only goes with weights="trained-on-sample"')
    if config.model.weights == "trained-on-sample" and not problem.adapter.provenance:
        raise ValueError(
            'weights="trained-on-sample" would be ignored, as no weights were given; pass params'
        )
    if config.model.classes and not len(problem.classes):
        raise ValueError("model.classes would be ignored, as y holds real targets")
    if len(problem.classes) and not problem.task.per_token:
        require_classes(config, problem.classes[problem.sample.rows.y])
    return problem


def require_sound(config: Config, examples: Examples) -> None:
    """Refuse settings that clash, labels that are a spreadsheet's errors, and plainly dependent rows."""
    refuse(_clashes(config, examples))
    require_more_than_text(examples.x)
    labels = as_array(examples.y, "y")
    if len(labels) != len(examples.x):
        raise ValueError(f"x has {len(examples.x)} rows but y has {len(labels)} labels")
    for label in set(map(str, labels.ravel())) if labels.dtype.kind in "OU" else ():
        if SPREADSHEET_ERROR.fullmatch(label) and label not in (config.data.literal or ()):
            raise ValueError(f"the label {label!r} is a spreadsheet's error; correct it, or drop its rows")
    require_independent(examples, config.data, config.features)


def _clashes(config: Config, examples: Examples) -> Iterator[str]:
    data, features = config.data, config.features
    ignored = set(map(folded, features.ignore or ()))
    for setting, names in (("keep", features.keep), ("categorical", features.categorical)):
        for name in (name for name in names or () if folded(name) in ignored):
            yield f"column {name!r} is in both features.ignore and features.{setting}; leave it out of one"
    used = {one.name for one in examples.formats or () if one.is_used}
    has_column = any(one.kind == "group" for one in examples.formats or ())
    if data.group and examples.groups is not None and not has_column:
        if data.group != "groups" and kind_of(data.source) not in _HOLD_GROUPS:
            yield f"data.group = {data.group!r} and groups= both name the groups; give only one"
        elif folded(data.group) in used:
            yield f"x has a column {data.group!r} beside groups=; drop it, or name it in data.group instead"
    if data.label and not is_position(data.label) and folded(data.label) in used:
        yield f"data.label names {data.label!r}, and x still has that column; drop it from x"

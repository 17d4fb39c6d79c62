"""Which features a run gets, and their sizes. The choice reads settings and shapes, not values."""

from dataclasses import replace

from stable_priors.data.features import FITTED, default_set_aside
from stable_priors.data.images import require_grey_images
from stable_priors.pipeline.regression import scales_targets
from stable_priors.settings.config import Config
from stable_priors.settings.tables import BUILT_IN, GRAPH_MODELS, FeatureKind, FeatureSettings

_SMALLEST_IMAGE = 8  # pixels a side
_FEWEST_COMPONENTS = 16
_CHANNELS = (1, 3, 4)


def feature_kind(config: Config, shape: tuple[int, ...], table: bool) -> FeatureKind:
    if config.features.kind != "auto":
        return config.features.kind
    if config.model.name in GRAPH_MODELS:
        return "none"
    if config.model.name == "linear":
        shape = _image_shape(config, shape)
        if len(shape) in (2, 3) and min(shape[:2]) >= _SMALLEST_IMAGE:
            return "scattering"
        return "scale" if config.model.power else "standardise"  # a regressor needs the row's length
    table = table or bool(config.model.power and len(shape) == 1)
    return "scale" if table and _is_ours(config) else "none"


def _is_ours(config: Config) -> bool:
    """A user's own model or weights expect the inputs as they are."""
    return config.model.name in BUILT_IN and not config.model.weights


def _image_shape(config: Config, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a row's shape with any channels last, if what reads it needs them there."""
    first = config.features.channels_first
    if first is None:
        by_default = (config.model.name, config.features.kind) == ("linear", "auto")
        needs_images = (
            by_default or config.model.name in ("cnn", "lenet5") or config.features.kind == "scattering"
        )
        first = (
            needs_images and len(shape) == 3 and shape[0] in _CHANNELS and min(shape[1:]) >= _SMALLEST_IMAGE
        )
    return shape if not first or len(shape) != 3 else shape[1:] if shape[0] == 1 else (*shape[1:], shape[0])


def choose_features(
    config: Config, shape: tuple[int, ...], rows: int, table: bool = False, is_bytes: bool = False
) -> FeatureSettings:
    """Fill in the open settings of the features, from shapes and the kind of container alone."""
    settings = replace(config.features, kind=feature_kind(config, shape, table))
    if (
        is_bytes
        and len(shape) > 1
        and (config.features.kind, settings.kind) == ("auto", "none")
        and _is_ours(config)
    ):
        settings = replace(settings, divisor=settings.divisor or 255.0)
    if shape != (shape := _image_shape(config, shape)):
        settings = replace(settings, channels_first=True)
    set_aside = settings.set_aside or default_set_aside(rows, bool(config.data.group))
    if config.distillation.copies:
        require_grey_images(shape, "distillation")
        if settings.kind != "none":
            raise ValueError(f"distillation trains a model on pixels, not on '{settings.kind}' features")
        return replace(settings, set_aside=set_aside)
    if settings.kind not in FITTED:
        return replace(settings, set_aside=set_aside if scales_targets(config) else None)
    return replace(
        settings,
        set_aside=set_aside,
        components=settings.components or max(round(0.7 * rows**0.5), _FEWEST_COMPONENTS),
        scales=settings.scales or (1 if min(shape[:2]) < 2 * _SMALLEST_IMAGE else 2),
    )

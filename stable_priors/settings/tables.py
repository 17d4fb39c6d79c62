"""The tables of settings, as plain validated data. `None` means: choose it for me."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictBool,
    StrictInt,
)
from pydantic.dataclasses import dataclass

from stable_priors._util.extensions import is_plain

T = TypeVar("T")
CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())

_LONGEST_LIST = 1000


def _number(value: Any) -> Any:
    if isinstance(value, bool | str):  # pydantic would convert either
        raise ValueError("should be a number")
    return value


def _listed(value: Any) -> Any:
    values = value if isinstance(value, list | tuple | range) else (value,)
    if values[_LONGEST_LIST:]:
        raise ValueError(f"should have at most {_LONGEST_LIST} values")
    return values


# The upper limits are far above any real use, so that a slip is refused at once.
Integer = Annotated[int, BeforeValidator(_number)]
Seed = Annotated[Integer, Field(ge=0, lt=2**32)]
Real = Annotated[float, BeforeValidator(_number)]
Count = Annotated[Integer, Field(ge=1, le=10**10)]
Size = Annotated[Integer, Field(ge=1, le=10**6)]  # of a layer, or of anything else that is held all at once
Steps = Annotated[Integer, Field(ge=0, le=10**7)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(gt=0, lt=1)]
ColumnName = Annotated[str, Field(coerce_numbers_to_str=True)]
# One value is fixed; a list is a grid that the ledger pays for.
Choices = Annotated[tuple[T, ...], BeforeValidator(_listed), Field(min_length=1)]

CUSTOM: Final = "custom"  # stands for a Python object, which a configuration cannot hold
SIZES = {  # the settings that each built-in model reads
    "linear": ("bias", "input_norm"),
    "mlp": ("hidden", "activation", "gain"),
    "cnn": ("channels", "kernel", "strides", "pools", "pooling", "dense", "activation", "gain"),
    "lenet5": ("activation",),
    "binary": ("hidden",),
    "shel": ("hidden", "bias", "gain"),
    "relu": ("hidden", "bias", "gain"),
    "gcn": ("hidden", "gain"),
    "message-passing": ("hidden", "gain", "degree"),
}
BUILT_IN = tuple(SIZES)
GRAPH_MODELS = ("gcn", "message-passing")
_WIDTHS = {"binary": (8,), "shel": (32,), "relu": (32,)} | dict.fromkeys(GRAPH_MODELS, (16, 16))
_IMPORT = r"custom|[\w.]+:[\w.]+"


def _model_name(name: str) -> str:
    if name not in BUILT_IN and not re.fullmatch(_IMPORT, name):
        raise ValueError(f"should be one of {', '.join(BUILT_IN)}, or package.module:factory")
    return name


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("should be the name of a text encoding, such as shift_jis or cp1251") from None
    return name


def _distinct(labels: tuple[int | str, ...]) -> tuple[int | str, ...]:
    if len(set(labels)) < max(len(labels), 2) or len(set(map(type, labels))) > 1:
        raise ValueError("should be two or more different labels, all numbers or all words")
    return labels


Labels = Annotated[tuple[StrictInt | str, ...], AfterValidator(_distinct)]
ModelName = Annotated[str, AfterValidator(_model_name)]
Provenance = Literal["independent", "trained-on-sample"]
Outputs = Literal["logits", "probabilities"]
Name = Annotated[str, Field(min_length=1, max_length=500)]  # ours, a user's own, or package.module:name
FeatureKind = Literal["auto", "none", "unit", "scale", "standardise", "pca", "scattering"]
Optimiser = Literal["sgd", "momentum", "adam", "adagrad", "rmsprop", "lion"]
Schedule = Literal["constant", "cosine"]
Strategy = Literal["fresh", "flipped", "influential", "optimised"]
Predictor = Literal["random", "fixed", "mean"]
NamedLoss = Literal["absolute", "squared"]
TheoremName = Literal["theorem4", "theorem5", "theorem6"]


def _pairs(options: Any) -> Any:
    if not isinstance(options, Mapping | tuple) or not all(map(is_plain, dict(options).values())):
        raise ValueError("should be a table of numbers, words, truth values and lists of them")
    return tuple(sorted((name, _frozen(value)) for name, value in dict(options).items() if value is not None))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


# A recipe's own options. They are a table in a file, and pairs here, so that settings can be hashed.
Options = Annotated[tuple[tuple[str, Any], ...], BeforeValidator(_pairs), PlainSerializer(dict)]


@dataclass(frozen=True, config=CHECKED)
class DataSettings:
    source: str | None = None  # a data set's name or a file; None for arrays passed to `certify`
    label: ColumnName | None = None  # the column of a table that holds the labels
    label_kind: Literal["classes", "targets"] | None = None  # what labels that are numbers stand for
    examples: Count | None = None  # use only this many rows, the set-aside slice included
    threshold: Integer | None = None  # make two classes: labels below this, and the rest
    shuffle_labels: StrictBool = False  # a control: nothing can then beat chance
    group: ColumnName | None = None  # the column, or the array, that says which rows belong together
    repeats: Literal["real", "copies"] | None = None  # what rows that occur more than once are
    independent: StrictBool = False  # the rows are independent, though their order suggests a series
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None  # of a text file
    header: StrictBool | None = None  # whether a table's first full row names its columns
    quotes: StrictBool | None = None  # whether quotation marks enclose cells, or are only text
    sheet: ColumnName | None = None  # of a workbook
    image_size: Annotated[tuple[Size, ...], Field(min_length=2, max_length=2)] | None = None  # height, width
    decimal: Literal[".", ","] | None = None  # the decimal mark of every column
    missing: Choices[ColumnName] | None = None  # further cells that stand for a missing value
    literal: Choices[ColumnName] | None = None  # words that mean what they say, such as a class called NA
    letter_case: Literal["matters", "ignored"] | None = None  # for words that differ only in that


@dataclass(frozen=True, config=CHECKED)
class FeatureSettings:
    kind: FeatureKind = "auto"
    backbone: Name | None = None  # the pretrained network whose outputs the inputs are
    components: Count | None = None
    whitening: Annotated[Real, Field(ge=0, le=1)] = 0.65
    scales: Annotated[Count, Field(le=16)] | None = None
    angles: Annotated[Count, Field(le=64)] = 8
    deskew: StrictBool = False  # scattering: first straighten each image, and scale it to a standard size
    pixel_power: Annotated[Real, Field(gt=0, le=1)] = 1.0  # scattering: below 1, faint pixels count for more
    kernel: Annotated[Real, Field(gt=0, le=32)] | None = None  # the sharpness of a last, kernel stage
    kernel_components: Count = 400
    kernel_whitening: Annotated[Real, Field(ge=0, le=1)] = 0.5
    set_aside: Count | None = None  # rows that fit the map and that the bound does not count
    ignore: Choices[ColumnName] | None = None  # columns of a table to leave out
    categorical: Choices[ColumnName] | None = None  # columns whose numbers are only names
    keep: Choices[ColumnName] | None = None  # columns that look like row numbers, but are measurements
    channels_first: StrictBool | None = None  # images are (channels, height, width)
    divisor: Positive | None = None  # divides every input first, as 255 does an image's bytes
    integers: StrictBool | None = None  # an array of whole numbers reaches your model as it is, not as floats


@dataclass(frozen=True, config=CHECKED)
class ModelSettings:
    name: ModelName = "linear"
    classes: Annotated[Size, Field(ge=2)] | Labels | None = None  # 0 to classes - 1, or each logit's label
    outputs: Outputs | None = None  # what a user's own classifier returns
    bias: NonNegative = 0.25  # linear, shel and relu: the constant input that carries the biases
    hidden: Choices[Size] | None = None
    channels: Choices[Size] = (32, 64)  # cnn
    kernel: Annotated[Size, Field(le=16)] = 3  # cnn: the side of each convolution
    strides: Choices[Size] | None = None  # cnn: for each convolution; by default 1
    pools: Choices[Size] | None = None  # cnn: the side of the pool after each; by default 2 after the last
    pooling: Literal["max", "mean"] = "max"  # cnn
    dense: Annotated[Integer, Field(ge=0, le=10**6)] = 128  # cnn: 0 for no dense hidden layer
    activation: Literal["relu", "tanh", "gelu", "abs", "square"] = "relu"
    gain: Positive = 1.0  # multiplies the initial weights
    degree: Size = 4  # message-passing: the edges of a node with more neighbours count for less
    weights: Provenance | None = None  # where weights that were supplied come from
    trainable: Choices[str] | None = None  # patterns of the arrays' names; the other arrays are frozen
    loss: Literal["zero-one", NamedLoss, "custom"] = "zero-one"
    loss_cap: Positive | None = None  # the error, in the target's units, at which a named loss reaches 1
    scale_targets: StrictBool | None = None  # whether outputs stand for targets that the slice has scaled
    input_norm: Positive | None = None  # divides a linear regressor's input; by default the root of its size

    @property
    def power(self) -> int | None:
        """That of the error in a named loss, or None under any other loss."""
        return {"absolute": 1, "squared": 2}.get(self.loss)

    @property
    def widths(self) -> tuple[int, ...]:
        """The hidden layers' widths: as given, or the model's own default."""
        return self.hidden or _WIDTHS.get(self.name, (600, 600, 600))


@dataclass(frozen=True, config=CHECKED)
class DescentSettings:
    """One run of gradient descent. A proof of stability reads these as data."""

    steps: Steps
    learning_rate: Positive
    batch_size: Count | None = None  # None is the full batch
    weight_decay: NonNegative = 0.0  # on every weight, biases included
    optimiser: Optimiser | Literal["custom"] = "sgd"
    schedule: Schedule = "constant"


@dataclass(frozen=True, config=CHECKED)
class PriorSettings:
    kind: Name | None = None
    steps: Choices[Annotated[Steps, Field(le=10**6)]] | None = None
    learning_rate: Choices[Positive] | None = None
    sigma: Positive | None = None
    scale: Positive | Literal["search"] | None = None  # multiplies the displacement
    batch_size: Count | None = None
    weight_decay: NonNegative = 0.0
    optimiser: Optimiser | Literal["custom"] | None = None
    schedule: Schedule = "constant"  # of the learning rate
    label_smoothing: Annotated[Real, Field(ge=0, lt=1)] = 0.0
    folds: Annotated[Size, Field(ge=2)] | None = None  # cross-fit, fold-mixture and trajectory
    fraction: Fraction = 0.5  # split: the part of the rows that trains the prior
    fit: Annotated[str, Field(pattern=f"^({_IMPORT})$")] | None = None  # where a user's own prior comes from
    sensitivity: NonNegative | None = None  # stable: what the user claims of their own fit
    shards: Count | None = None  # shards
    clip: Positive | None = None  # the norm to which a gradient, Jacobian or shard's displacement is cut


@dataclass(frozen=True, config=CHECKED)
class TrajectorySettings:
    leak: Choices[Positive] | None = None  # what all the steps should leak, in nats; it sets the noise
    noise: Choices[Positive] | None = None  # or else the noise itself, in standard errors of the gradient
    directions: Positive | None = None  # how many the leak is spread over; it sets the damping
    shaped: StrictBool = True  # false gives plain gradients and isotropic noise
    output_clip: Positive = 0.5  # the norm to which an example's gradient in the logits is cut
    reach: Positive = 1.0  # the most that one step may change the slice's predictions, as a KL divergence
    local_steps: Annotated[Steps, Field(ge=1)] = 1  # that each neighbour takes between releases
    consistency: NonNegative = 0.0  # how hard deformed set-aside images are drawn to their originals' outputs
    deformation: Positive = 1.5  # of those images, in pixels
    set_aside: Annotated[Count, Field(ge=2)] | None = None  # examples; by default the features' slice, if any


@dataclass(frozen=True, config=CHECKED)
class DistillationSettings:
    """Train each fold's prior on the set-aside images, as a teacher of that fold's own labels them."""

    copies: Annotated[Integer, Field(ge=0, le=1000)] = 0  # of each image; 0 is no distillation
    deformation: NonNegative = 1.0  # in pixels
    temperature: Positive = 2.0
    deskew: StrictBool = False  # for the teacher's features


@dataclass(frozen=True, config=CHECKED)
class NeighbourSettings:
    count: Size = 16
    strategies: Choices[Strategy] = ("fresh", "flipped", "influential", "optimised")


@dataclass(frozen=True, config=CHECKED)
class PosteriorSettings:
    steps: Steps | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None  # of the mean, in prior standard deviations
    variances: Literal["per-layer", "per-weight"] | None = None
    family: Name | None = None  # a user's own
    objective: Name = "certificate"
    least_probability: Fraction = 1e-5  # where the other objectives cut the cross-entropy off
    kl_weight: Positive = 0.1  # bbb
    pretrain_steps: Steps = 0  # of SGD with momentum on S, to start from its solution and not at the prior
    pretrain_learning_rate: Positive = 0.01
    tries: Size | None = None  # draws, of which a fixed predictor is the best
    copies: Annotated[Size, Field(le=4096)] | None = None  # sign networks that shel's posterior averages
    balanced: StrictBool | None = None  # train for the mean of the classes' errors
    favour: StrictInt | StrictBool | str | None = None  # or else for this class's error above the others'
    favour_weight: Annotated[Real, Field(gt=0, le=1)] | None = None  # that class's part of the objective


@dataclass(frozen=True, config=CHECKED)
class CompressionSettings:
    """How the compression prior's predictor is trained. None of this shapes the code, so it is free."""

    kept: Count | None = None  # weights that survive pruning, biases included
    levels: Annotated[Integer, Field(ge=1, le=256)] = 8  # values in each array's codebook
    steps: Annotated[Steps, Field(ge=1)] = 2000  # of Adam, rounded up to whole rounds of pruning
    batch_size: Count = 64
    learning_rate: Positive | None = None
    weight_decay: NonNegative = 3e-4


@dataclass(frozen=True, config=CHECKED)
class RiskSettings:
    draws: Count | None = None  # rounded up to whole passes over S
    delta_fraction: Fraction = 0.1  # Monte Carlo's part of delta

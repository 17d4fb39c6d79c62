"""A labelled sample, and the checks that turn a user's arrays into one."""

import hashlib
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from stable_priors.data.limits import require_size
from stable_priors.data.table import FOR_TEXT, Table
from stable_priors.data.tokens import UNLABELLED, are_token_labels, is_counted
from stable_priors.data.trees import as_tree, take

Inputs = NDArray[Any] | Table


class _Pair(NamedTuple):
    x: Any
    y: Any


class Sample(_Pair):
    """Inputs and their labels, one row an example. It is a pytree, on the host or on a device.

    After `grouped` an example has several rows, and the methods after `take` tell the two apart.

    Args:
        x: An array, or any pytree of arrays, with a row for each example. A mapping becomes a dict, and a
            list of rows an array.
        y: For each row, a class index from 0, or one for each position (-100 does not count), or real
            targets.
    """

    __slots__ = ()

    def __new__(cls, x: Any, y: Any) -> Self:
        return super().__new__(cls, as_tree(x), as_tree(y))

    def grouped(self, groups: Any, seed: int = 0) -> "Sample":
        """Return the sample in which the rows of each group are one example, whose loss is their mean.

        Args:
            groups: For each row, the name or number of the patient, user or the like that it belongs to.
            seed: Fixes the order in which a descent goes round each group's rows.
        """
        from stable_priors.data.groups import grouped  # it needs JAX

        return grouped(self.rows, groups, seed)

    @property
    def size(self) -> int:
        return len(self.y)

    def take(self, examples: Any) -> "Sample":
        """Return a row of each of these examples."""
        return Sample(take(self.x, examples), self.y[examples])

    def at(self, step: Any) -> "Sample":
        """The sample as one step of a descent sees it."""
        return self

    def draw(self, examples: Any, key: Any) -> tuple["Sample", Any]:
        """Take a random row of each of the examples, and return a key that is still unused."""
        return self.take(examples), key

    def subset(self, examples: Any) -> "Sample":
        """Return these examples, whole."""
        return self.take(examples)

    @property
    def rows(self) -> "Sample":
        """Every row of every example."""
        return self

    def with_rows(self, rows: "Sample") -> "Sample":
        """The same examples, with other inputs or labels in their rows."""
        return rows

    def members(self, examples: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where these examples' rows stand among `rows`."""
        return examples

    @property
    def shares(self) -> NDArray[np.float64]:
        """For each row, the part of its example that it is."""
        return np.ones(self.size)

    def mean(self, values: NDArray[Any]) -> float:
        """Average a value for each row, so that every example has the same weight."""
        return float(np.mean(values, dtype=np.float64))


def as_inputs(x: Any, name: str = "x") -> Inputs:
    """Return a table as it is, and any other inputs as finite rows of reals, or refuse."""
    inputs = x if isinstance(x, Table) else as_reals(x, name)
    if len(inputs.shape) < 2 or 0 in inputs.shape:
        raise ValueError(f"{name} needs one row of features for each example, got shape {inputs.shape}")
    return inputs


def are_targets(y: Any) -> bool:
    """Whether y, under a user's loss, holds real targets and not class labels."""
    values = as_array(y, "y")
    return values.dtype.kind == "f" or values.size != len(values)


def binarised(y: Any, threshold: int) -> NDArray[np.int32]:
    """Return 0 for a label below the threshold, and 1 for the rest."""
    return (as_reals(y, "y") >= threshold).astype(np.int32)


def classes_of(y: Any, given: int | tuple[Any, ...] | None = None) -> NDArray[Any]:
    """Return the problem's classes: those given, 0 to `given` - 1, or else the labels that occur, sorted."""
    if given is not None:
        return np.arange(given) if isinstance(given, int) else np.array(given)
    labels = as_labels(y, "y")
    classes = np.unique(labels[is_counted(labels)])
    if len(classes) < 2:
        raise ValueError(f"y needs at least two classes, got {classes.tolist()}")
    return classes


def as_sample(x: Any, y: Any, classes: NDArray[Any], prefix: str = "", precision: Any = np.float32) -> Sample:
    """Check the arrays, and replace each label by its index in `classes`. With none, y holds real targets."""
    inputs = as_inputs(x, f"{prefix}x")
    labels = as_labels(y, f"{prefix}y") if len(classes) else as_reals(y, f"{prefix}y").astype(precision)
    if len(inputs) != len(labels):
        raise ValueError(f"{prefix}x has {len(inputs)} rows but {prefix}y has {len(labels)} labels")
    if not len(classes):
        return Sample(inputs, labels)
    counted = is_counted(labels)
    if (unknown := counted & ~np.isin(labels, classes)).any():
        raise ValueError(
            f"{prefix}y has the label {labels[unknown][0].item()!r} at row {np.argwhere(unknown)[0, 0]}, "
            "which is not a class; model.classes lists them"
        )
    order, indices = np.argsort(classes), np.full(labels.shape, UNLABELLED, np.int32)
    indices[counted] = order[np.searchsorted(classes[order], labels[counted])]
    return Sample(inputs, indices)


def content_hash(x: Any, y: Any, zero: float = 0.0) -> str:
    """Hash the examples' values as float32, whichever container or dtype they came in.

    Which of 0 and -0 `np.unique` keeps depends on the processor, so a label of either sign is named `zero`.
    """
    inputs, labels = as_inputs(x), as_array(y, "y")
    if labels.dtype.kind not in "iufb":
        labels = as_labels(y, "y")
    values, indices = np.unique(labels.ravel(), return_inverse=True)
    names = values.tolist() if values.dtype.kind in "US" else [float(v) or zero for v in values.tolist()]
    digest = hashlib.sha256(repr((inputs.shape, names)).encode())
    if isinstance(inputs, Table):
        digest.update(inputs.digest_of_words())
        with np.errstate(over="ignore"):  # NaN has many bit patterns
            inputs = np.where(np.isnan(inputs.numbers), np.nan, inputs.numbers).astype(np.float32)
    digest.update(np.ascontiguousarray(inputs, "<f4").data)
    digest.update(indices.astype("<i8").data)
    return digest.hexdigest()


def as_pair(pair: Any, name: str) -> tuple[Any, Any] | None:
    if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise ValueError(f"{name} must be a pair (x, y), got a {type(pair).__name__}")
    return None if pair is None else (pair[0], pair[1])


def as_array(values: Any, name: str) -> NDArray[Any]:
    is_ready = isinstance(values, np.ndarray) and values.dtype == np.float32  # then only a mask is made
    require_size(name, getattr(values, "shape", ()), bytes_each=1 if is_ready else 4)
    if scipy.sparse.issparse(values):
        require_size(f"{name}, made dense,", values.shape, values.dtype.itemsize + 4)
        return values.toarray()
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; pass a data frame, whose cells may be missing")
    try:
        return np.atleast_1d(np.asarray(values))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None


def as_reals(values: Any, name: str) -> NDArray[Any]:
    """Return float32, or float64 where the values come in a type that holds more than that."""
    array = as_array(values, name)
    try:
        with np.errstate(over="ignore"):
            single = array.astype(np.float32, casting="same_kind", copy=False)
    except TypeError:
        nested = "; several arrays go in a dict or a tuple" if array.dtype == object else ""
        nested = f"; {FOR_TEXT}" if isinstance(next(array.flat, None), str) else nested
        raise ValueError(f"{name} must hold real numbers, got an array of {array.dtype}{nested}") from None
    if not np.isfinite(single).all():
        row, *column = np.argwhere(~np.isfinite(single))[0].tolist()
        raise ValueError(f"{name} is NaN, infinite or beyond float32 at row {row}, position {column}")
    return single if np.can_cast(array.dtype, np.float32) else array.astype(np.float64, copy=False)


def as_labels(y: Any, name: str) -> NDArray[Any]:
    labels = as_array(y, name)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if are_token_labels(labels):
        if (bad := ~np.isfinite(labels) | (labels != labels.round())).any():
            raise ValueError(
                f"{name} needs one label for each example, or a whole number for each position, unless a "
                f"loss is given; got {labels[bad][0]} at row {np.argwhere(bad)[0, 0]}"
            )
        return labels
    if labels.ndim != 1:
        raise ValueError(f"{name} needs one label for each example, got shape {labels.shape}")
    if (missing := labels == "" if labels.dtype.kind == "U" else pd.isna(labels)).any():
        raise ValueError(f"{name} has a missing label at row {missing.argmax()}")
    if labels.dtype == object:  # as pandas holds words
        words = np.array([isinstance(label, str) for label in labels])
        if words.any() and not words.all():
            raise ValueError(f"{name} has a number among words at row {words.argmin()}")
        labels = labels.astype(str) if words.any() else np.array(labels.tolist())
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8")
    if labels.dtype.kind not in "biufU" or labels.ndim != 1:
        raise ValueError(f"{name} must hold whole numbers or words, got an array of {labels.dtype}")
    if (
        labels.dtype.kind == "f"
        and (bad := np.flatnonzero(~np.isfinite(labels) | (labels != labels.round()))).size
    ):
        raise ValueError(
            f"{name} must hold class labels unless a loss is given, got {labels[bad[0]]} at row {bad[0]}; "
            "for regression, give --loss and --loss-cap (in Python, loss= and loss_cap=)"
        )
    return labels

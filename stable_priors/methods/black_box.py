"""Ask any function for its labels, and refuse answers that would make a bound false or meaningless."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors.data.sample import as_array, as_labels

Predict = Callable[[Any], Any]

_PROBES = (2, 4, 8, 16)  # rows, in calls that show whether a label depends on the other rows


def on_host(x: Any) -> Any:
    """Return x with each PyTorch tensor in it as a NumPy array. PyTorch is never imported."""

    def convert(leaf: Any) -> Any:
        if not hasattr(leaf, "detach"):
            return leaf
        tensor = leaf.detach().cpu()
        return (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy()

    return _each(convert, x)


def one_label_each(values: Any, rows: int, name: str) -> NDArray[Any]:
    """Return a whole number or a word for each row, or refuse. A single column will do."""
    array = as_array(on_host(values), name)
    if array.shape not in ((rows,), (rows, 1)):
        advice = "; take the argmax of logits, probabilities or one-hot rows" * (array.ndim == 2)
        raise ValueError(f"{name} needs one label for each of {rows:,} rows, got shape {array.shape}{advice}")
    if array.dtype.kind == "f" and (fractions := array[np.isinf(array) | (array > np.floor(array))]).size:
        raise ValueError(f"{name} must hold labels, not scores or measurements, got {fractions[0]}")
    return as_labels(array, name)


def labels_from(predict: Predict, x: Any, rows: int) -> NDArray[Any]:
    """Return the labels that `predict` gives to x, which it gets in the user's own container."""
    if not callable(predict):
        raise ValueError(
            f"predict must be a function from inputs to labels, such as a model's predict method, got a "
            f"{type(predict).__name__}"
        )
    labels = one_label_each(predict(x), rows, "the result of predict").copy()
    if _couples_rows(predict, x, labels):
        raise ValueError(
            "predict gives a row another label when it comes with other rows, so no bound would hold for new "
            "ones. Put a PyTorch network in eval() mode, and take no statistics from the batch"
        )
    return labels


def differences(labels: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the errors, unless they are plainly those of another way of naming the classes."""
    if (labels.dtype.kind == "U") != (truth.dtype.kind == "U"):
        raise ValueError(
            f"predict gives labels such as {labels[0].item()!r}, and the true ones are such as "
            f"{truth[0].item()!r}; words never equal numbers, so convert one to the other"
        )
    wrong, strays, missed = labels != truth, np.setdiff1d(labels, truth), np.setdiff1d(truth, labels)
    if strays.size and missed.size and wrong.mean() >= commonest_error(truth):
        raise ValueError(
            f"predict gives the label {strays[0].item()!r}, which no row has, never gives "
            f"{missed[0].item()!r}, and errs on {wrong.mean():.0%} of the rows; name the classes alike"
        )
    return wrong


def commonest_error(labels: NDArray[Any]) -> float:
    """The error rate of always naming the commonest class."""
    return float(1 - np.unique(labels, return_counts=True)[1].max() / len(labels))


def _couples_rows(predict: Predict, x: Any, labels: NDArray[Any]) -> bool:
    """Whether the first rows get other labels on their own, from a function that is not random."""

    def ask(size: int) -> NDArray[Any]:
        return one_label_each(predict(_each(lambda leaf: leaf[:size], x)), size, "")

    try:
        for size in (size for size in _PROBES if size < len(labels)):
            if ((alone := ask(size)) != labels[:size]).any():
                return all((ask(size) == alone).all() for _ in _PROBES) and (ask(len(labels)) == labels).all()
    except Exception:  # the user's own code, which need not take a part of x
        return False
    return False


def _each(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply a function to each array of a dict or a tuple, or else to x itself."""
    if isinstance(x, Mapping):
        return {key: _each(function, part) for key, part in x.items()}
    if isinstance(x, tuple):
        parts = [_each(function, part) for part in x]
        return type(x)(*parts) if hasattr(x, "_fields") else tuple(parts)
    return function(x)

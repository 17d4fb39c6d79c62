"""The margin bound of a dense ReLU network, which is a GCN on graphs of one node."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.meshes import off_mesh
from stable_priors.bounds.arguments import FEWEST_EXAMPLES
from stable_priors.bounds.graph_margins import Gcn
from stable_priors.bounds.numerics import check_count
from stable_priors.certificate import IID, Budget, Certificate, Premise
from stable_priors.data.sample import as_reals
from stable_priors.evaluation.predictors.mean import margins
from stable_priors.graphs.margins import at_best_margin
from stable_priors.methods.black_box import commonest_error

_SHORTEST = 1e-100  # a shorter row's norm may underflow, so it stays inside the unit ball

_SHAPES = Premise("shapes", "stated", "the network's shapes and inputs were fixed without the sample")


@off_mesh
def dense_margin_bound(
    matrices: Sequence[Any], x: Any, y: Any, *, delta: float = 0.05, searched: int = 1
) -> Certificate:
    """Bound the error rate of a ReLU network without biases by its own margins, with no Monte Carlo.

    This is the perturbation form of `margin_bounds`, after Neyshabur, Bhojanapalli and Srebro (2018). Each
    row is scaled to unit norm, which changes no prediction. The rows are not screened for dependence.
    The predictor names the largest score. A row that it gets wrong in the arrays' own types is an error too.

    Args:
        matrices: Each layer as [input, output], with the head last. They may have been trained on x.
        x: A row for each example.
        y: Their class indices, from 0.
        delta: The probability that the bound is allowed to be wrong.
        searched: How many architectures or feature maps you could have picked this one from.
    """
    rows, *layers = (as_reals(one, "x and matrices") for one in (x, *matrices))
    shapes = [one.shape for one in (rows, *layers)]
    if (
        not layers
        or {len(shape) for shape in shapes} != {2}
        or any(a[1] != b[0] for a, b in pairwise(shapes))
    ):
        raise ValueError(f"x and then each of matrices must be a matrix that fits the next, got {shapes}")
    labels, classes = np.asarray(y), shapes[-1][1]
    if labels.shape != (len(rows),) or not np.isin(labels, np.arange(classes)).all():
        raise ValueError(f"y needs a class index from 0 to {classes - 1} for each of x's {len(rows)} rows")
    check_count(FEWEST_EXAMPLES, examples=len(rows))
    check_count(2, classes=classes)
    check_count(1, searched=searched)
    network, precise = Gcn(layers), rows.astype(np.float64)
    units = precise / np.maximum(np.linalg.norm(precise, axis=1, keepdims=True), _SHORTEST)
    exact = _margins(units, network.matrices, labels)  # those have norm 1, so no score overflows
    counted = np.where(_margins(rows, layers, labels) > 0, exact, 0)
    options = network.bounds(len(rows), degree=0)["perturbation"]
    made = at_best_margin(options, counted, Budget(delta, searched), (IID, _SHAPES))
    return replace(made, baseline=commonest_error(labels))


def _margins(rows: NDArray[Any], layers: Sequence[NDArray[Any]], labels: NDArray[Any]) -> NDArray[Any]:
    """A row whose scores overflow has the margin 0."""
    with np.errstate(all="ignore"):
        for matrix in layers[:-1]:
            rows = np.maximum(rows @ matrix, 0)
        scores = rows @ layers[-1]
        return np.where(np.isfinite(scores).all(1), margins(scores, labels), 0)

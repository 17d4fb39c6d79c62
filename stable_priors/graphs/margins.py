"""The margin bounds of a trained graph network, as certificates."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.devices import spread
from stable_priors._runtime.keys import stream
from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.weights import Weights
from stable_priors.bounds.graph_margins import Gcn, Margin, MessagePassing, Network, Options
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import Terms
from stable_priors.certificate import Budget, Certificate, Premise, Risk
from stable_priors.data.sample import Sample
from stable_priors.descent.chunks import chunk_size
from stable_priors.evaluation.predictors import mean
from stable_priors.models.tasks import Task
from stable_priors.pipeline.problem import pose, read_examples
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.user_code import UserCode
from stable_priors.settings.tables import GRAPH_MODELS, ModelSettings

_ENFORCED = Premise(
    "graph-norms", "proved", "the network bounds the norms of its node features and of its adjacency matrix"
)
_OF_THE_DATA = ("iid", "classes", "padding", "backbone", "real-repeats", "dropped-copies", "independent-rows")


@off_mesh
def margin_bounds(result: Result, x: Any, y: Any, *, delta: float | None = None) -> dict[str, Certificate]:
    """Bound the error rate of `result.predict_mean` by its margins, as Liao, Urtasun and Zemel (2021) do.

    Each bound holds at delta on its own, and pays for the run's `searched`. Its risk is the share of the
    graphs whose margin is at most `rule.margin`. A vacuous bound is given at the largest margin that half of
    the graphs exceed, so that `terms.kl` shows how far it is from saying anything.

    Args:
        result: A run of "gcn" or "message-passing", under any prior.
        x: The padded graphs that it was certified on.
        y: Their labels.
        delta: The probability that one bound is allowed to be wrong; by default the run's.

    Returns:
        The bound "perturbation". For a GCN there are also its closed form, "spectral", and that times the
        paper's power of the largest degree, "degree".
    """
    config, model = result.config, result.config.model
    if model.name not in GRAPH_MODELS or model.loss != "zero-one" or model.trainable or config.data.group:
        raise ValueError(
            f"the margin bounds are for {' and '.join(GRAPH_MODELS)} under the 0-1 loss, with no frozen "
            "weights and no groups"
        )
    if (examples := read_examples(config, x, y)).sha256 != result.data.sha256:
        raise ValueError("x and y must be the graphs and labels that this run was certified on")
    problem = pose(config, examples, code=UserCode.of(model.name))
    task, sample = problem.task, problem.sample
    centre = result._certified.at_mean()
    weights = centre.draw_weights(replace(task, initial=result.initial), stream(0, "predict"))
    budget = Budget(config.delta if delta is None else delta, config.searched or 1)
    premises = (*(one for one in result.certificate.premises if one.id in _OF_THE_DATA), _ENFORCED)
    network, margins = network_of(model, weights), margins_of(task, weights, sample)
    made = certificates(network, margins, _largest_degree(sample.x["edges"]), budget, premises)
    return {name: replace(one, baseline=task.baseline(sample)) for name, one in made.items()}


def network_of(settings: ModelSettings, weights: Weights) -> Network:
    """Return a built-in graph network's weights as the bounds read them."""
    if "messages/kernel" in weights:
        matrices = [weights[f"{name}/kernel"] for name in ("inputs", "messages", "head")]
        return MessagePassing(matrices, len(settings.widths), settings.degree)
    names = [*(f"hidden/{layer}" for layer in range(len(settings.widths))), "head"]
    return Gcn([weights[f"{name}/kernel"] for name in names])


def margins_of(task: Task, weights: Weights, sample: Sample) -> NDArray[np.float64]:
    """Return each example's score for its own class, less the best other score."""
    with jax.default_matmul_precision("highest"):
        return np.asarray(spread(_margin, sample, task, weights, width=chunk_size(task)), np.float64)


def _margin(example: Sample, task: Task, weights: Weights) -> Real:
    return mean.margins(task.apply(weights, example.x), example.y)


def certificates(
    network: Network, margins: NDArray[np.float64], degree: int, budget: Budget, premises: tuple[Premise, ...]
) -> dict[str, Certificate]:
    """Apply each form of the bound to the margins of the network as it was trained."""
    forms = network.bounds(len(margins), degree)
    return {
        name: at_best_margin(one, margins / network.scale, budget, premises) for name, one in forms.items()
    }


def at_best_margin(
    options: Options, margins: NDArray[np.float64], budget: Budget, premises: tuple[Premise, ...]
) -> Certificate:
    """Apply one form to the margins of `Network.matrices`. A margin that is not finite counts as an error."""
    ordered, m = np.sort(np.where(np.isfinite(margins), margins, 0)), len(margins)
    margin, failure, kl = map(np.ravel, options[:3])
    risk, rules = np.searchsorted(ordered, margin, "right") / m, Margin(m, margin, failure)
    ledger = budget.ledger(rules, options.candidates, is_exact=True)
    bounds = rules.bound(risk, Terms(kl), ledger.log_delta(rules.events))
    at = np.lexsort((kl, risk > 0.5, np.minimum(bounds, 1)))[0]
    rule = Margin(m, float(margin[at]), float(failure[at]))
    return Certificate(rule, Terms(float(kl[at])), Risk.exact(risk[at]), ledger, premises)


def _largest_degree(edges: Iterable[NDArray[Any]]) -> int:
    """It only ever loosens a bound, so it may be read off the sample."""
    return max(int(np.unique(one[one >= 0], return_counts=True)[1].max(initial=0)) for one in edges)

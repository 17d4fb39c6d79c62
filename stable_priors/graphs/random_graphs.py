"""A problem on graphs whose least error rate is known."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from stable_priors._runtime.keys import generator
from stable_priors.bounds.numerics import check_count, check_unit
from stable_priors.graphs.graph import Graph


def erdos_renyi(
    count: int, nodes: int = 20, chances: tuple[float, ...] = (0.2, 0.3), seed: int = 0
) -> tuple[list[Graph], NDArray[np.int64]]:
    """Draw labels uniformly, and for each a graph G(nodes, chances[label]). Return the graphs and the labels.

    Args:
        count: How many to draw.
        nodes: In each graph.
        chances: For each label, the probability of each edge.
        seed: Fixes the draws.
    """
    check_count(1, count=count)
    _check(nodes, chances)
    source, pairs = generator(seed, "Erdos-Renyi graphs"), np.transpose(np.triu_indices(nodes, 1))
    labels = source.integers(len(chances), size=count)
    return [Graph(pairs[source.random(len(pairs)) < chances[label]], nodes) for label in labels], labels


def erdos_renyi_bayes_error(nodes: int = 20, chances: tuple[float, ...] = (0.2, 0.3)) -> float:
    """Return the least error rate on `erdos_renyi`'s graphs, for which the number of edges is sufficient.

    Args:
        nodes: In each graph.
        chances: For each label, the probability of each edge.
    """
    _check(nodes, chances)
    pairs = math.comb(nodes, 2)
    return float(1 - binom.pmf(np.arange(pairs + 1)[:, None], pairs, chances).max(1).sum() / len(chances))


def _check(nodes: int, chances: tuple[float, ...]) -> None:
    check_count(2, nodes=nodes, **{"the number of chances": len(chances)})
    for chance in chances:
        check_unit(chances=chance)

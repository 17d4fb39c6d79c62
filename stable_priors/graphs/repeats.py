"""Graphs that repeat. Their nodes may be numbered differently, so a test of equal rows would miss them."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.independence.copies import MATERIAL
from stable_priors.graphs.graph import Graph, as_graphs

Repeats = Literal["real", "copies"]


def kinds(graphs: Iterable[Graph]) -> NDArray[np.intp]:
    """Number the graphs so that those which colour refinement cannot tell apart have the same number.

    That is the test of Weisfeiler and Leman, with tags and attributes. Isomorphic graphs are always of one
    kind. So are a few others, such as regular graphs of one size and degree.

    Args:
        graphs: The graphs to compare.
    """
    listed = as_graphs(graphs)
    starts = np.cumsum([0, *(graph.nodes for graph in listed)])[:-1]
    edges = np.concatenate([graph.edges + start for graph, start in zip(listed, starts, strict=True)])
    senders, receivers = np.concatenate([edges, edges[:, ::-1]]).T
    nodes = pd.DataFrame(np.concatenate([graph.attributes for graph in listed]) + 0.0)
    nodes["tag"] = np.concatenate(
        [np.full(g.nodes, "") if g.tags is None else g.tags.astype(str) for g in listed]
    )
    colours, count = pd.util.hash_pandas_object(nodes, index=False).to_numpy(), 0
    while count < (count := len(pd.unique(colours))):
        around = np.zeros_like(colours)
        np.add.at(around, receivers, colours[senders])  # a sum of hashes stands for their multiset
        colours = pd.util.hash_array(pd.util.hash_array(colours + 1) + around)
    return pd.factorize(np.add.reduceat(colours, starts))[0]


def kept_rows(graphs: list[Graph], labels: NDArray[Any], repeats: Repeats | None) -> NDArray[np.intp]:
    """Return the places of the graphs that count as draws, or refuse if many repeat and nobody says why."""
    if repeats not in (None, "real", "copies"):
        raise ValueError(f'repeats must be "real" or "copies", got {repeats!r}')
    if repeats == "real":
        return np.arange(len(graphs))
    rows = pd.DataFrame(labels).assign(kind=kinds(graphs))
    if repeats == "copies":
        return np.flatnonzero(~rows.duplicated())
    if (count := rows["kind"].duplicated().sum()) >= MATERIAL * len(graphs):
        raise ValueError(
            f"{count:,} of the {len(graphs):,} graphs repeat another, whatever the order of their nodes, so "
            'they may not be independent draws. Pass repeats="real" if new graphs would repeat in the same '
            'way, or "copies" to keep one of each graph and label. Give certify the same answer as '
            "data.repeats, so that the certificate states it."
        )
    return np.arange(len(graphs))

"""Graphs that repeat. Their nodes may be numbered differently, so a test of equal rows would miss them."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors.data.independence.copies import MATERIAL
from stable_priors.graphs.graph import Graph, as_graphs

Repeats = Literal["real"]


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


def require_few_repeats(graphs: list[Graph], repeats: Repeats | None) -> None:
    """Refuse graphs of which many look alike, unless the user says that new ones would too.

    None is dropped here: graphs that look alike may be separate draws, and dropping those biases the sample.
    """
    if repeats not in (None, "real"):
        raise ValueError(f'repeats must be "real" or left out, got {repeats!r}; remove any copies yourself')
    if not repeats and (count := len(graphs) - len(set(kinds(graphs)))) >= MATERIAL * len(graphs):
        raise ValueError(
            f"colour refinement cannot tell {count:,} of the {len(graphs):,} graphs from another, so they "
            'may not be independent draws. If each is a draw of its own, pass repeats="real", and give '
            "certify the same as data.repeats. If some were copied, remove those by where they came from."
        )

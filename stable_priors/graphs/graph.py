"""One graph, before it is padded."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stable_priors.bounds.numerics import check_count


class Graph:
    """A simple undirected graph. An edge's direction, its repeats and any loops are dropped.

    Args:
        edges: Pairs of nodes, as [edge, 2]. Nodes are counted from 0.
        nodes: How many there are; by default as many as have tags or attributes, or as the edges need.
        tags: A whole number or a word for each node, such as its chemical element.
        attributes: Real numbers for each node, as [node, attribute].
    """

    def __init__(
        self,
        edges: ArrayLike,
        nodes: int | None = None,
        tags: ArrayLike | None = None,
        attributes: ArrayLike | None = None,
    ) -> None:
        pairs = np.asarray(edges) if np.size(edges) else np.zeros((0, 2), int)
        if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
            raise ValueError(
                f"edges must be pairs of whole numbers, as [edge, 2], got {pairs.dtype} in the shape "
                f"{pairs.shape}; transpose an edge index of shape [2, edge]"
            )
        self.tags: NDArray[Any] | None = None if tags is None else np.asarray(tags)
        reals = None if attributes is None else np.asarray(attributes, np.float64)
        if nodes is None:
            lengths = (len(np.atleast_1d(part)) for part in (self.tags, reals) if part is not None)
            nodes = next(lengths, int(pairs.max()) + 1 if len(pairs) else 0)
        check_count(1, nodes=nodes)
        self.nodes = int(nodes)
        self.attributes: NDArray[np.float64] = np.zeros((self.nodes, 0)) if reals is None else reals
        if len(strays := pairs[(pairs < 0) | (pairs >= nodes)]):
            raise ValueError(f"an edge names the node {strays[0]}, but the nodes are 0 to {nodes - 1}")
        if self.tags is not None and (self.tags.shape != (nodes,) or self.tags.dtype.kind not in "iuUO"):
            raise ValueError(f"tags must be one whole number or word for each of the {nodes} nodes")
        if self.attributes.shape[:-1] != (nodes,) or not np.isfinite(self.attributes).all():
            raise ValueError(f"attributes must be a row of finite numbers for each of the {nodes} nodes")
        low, high = np.sort(pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int64)).T
        self.edges: NDArray[np.int64] = np.stack(np.divmod(np.unique(low * self.nodes + high), self.nodes), 1)

    @property
    def degrees(self) -> NDArray[np.intp]:
        """Each node's number of neighbours."""
        return np.bincount(self.edges.ravel(), minlength=self.nodes)

    def __repr__(self) -> str:
        return f"<Graph of {self.nodes} nodes and {len(self.edges)} edges>"


def as_graphs(graphs: Iterable[Graph]) -> list[Graph]:
    """Refuse anything but one or more graphs whose nodes all have as many attributes."""
    listed = list(graphs) if isinstance(graphs, Iterable) else []
    if not listed or not all(isinstance(graph, Graph) for graph in listed):
        raise ValueError("graphs must be a list of one or more sp.graphs.Graph")
    if len(counts := {graph.attributes.shape[1] for graph in listed}) > 1:
        raise ValueError(f"every graph needs the same number of attributes for a node, got {sorted(counts)}")
    return listed

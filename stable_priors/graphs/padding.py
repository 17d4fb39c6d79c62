"""From graphs to arrays of one shape, by a map that has not seen the graphs which the bound counts."""

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field
from pydantic.dataclasses import dataclass

from stable_priors._runtime.keys import permutations
from stable_priors.bounds.arguments import FEWEST_EXAMPLES
from stable_priors.bounds.numerics import check_count
from stable_priors.data.features import default_set_aside
from stable_priors.data.limits import require_size
from stable_priors.graphs.graph import Graph, as_graphs
from stable_priors.graphs.repeats import Repeats, require_few_repeats
from stable_priors.settings.tables import CHECKED, Integer, Positive, Real, Size

_MOST_TAGS, _MOST_DEGREES = 64, 16
_MANY_CUT = 0.2  # of the graphs


@dataclass(frozen=True, config=CHECKED)
class Padding:
    """A map from any graph to arrays of fixed shapes. Call it on a list of graphs.

    It is part of the predictor, so it must be fixed without the graphs that the bound counts. A larger graph
    is cut to its first nodes and edges, a tag that is not listed sets no flag, and a certificate covers both.

    Attributes:
        nodes: Room for this many nodes.
        edges: Room for this many edges, each counted once.
        tags: A node gets a flag for each of these tags.
        degrees: It gets this many flags for its degree, from 0. The last also stands for any larger degree.
        size: If this is given, it gets the logarithm of its graph's number of nodes over this number.
        attributes: For each of its attributes, what to subtract and then what to divide by.
    """

    nodes: Size
    edges: Size
    tags: tuple[int | str, ...] = ()
    degrees: Annotated[Integer, Field(ge=0, le=10**6)] = 0
    size: Positive | None = None
    attributes: tuple[tuple[Real, Positive], ...] = ()

    def __post_init__(self) -> None:
        if not self._features:
            raise ValueError("a node needs a feature, so give tags, degrees, size or attributes")

    @property
    def _features(self) -> int:
        return len(self.tags) + self.degrees + bool(self.size) + len(self.attributes)

    def __call__(self, graphs: Iterable[Graph]) -> dict[str, NDArray[Any]]:
        """Return `nodes` as [graph, node, feature], `edges` as [graph, edge, 2], padded by -1, and `mask`."""
        listed = as_graphs(graphs)
        if (count := listed[0].attributes.shape[1]) != len(self.attributes):
            raise ValueError(
                f"these nodes have {count} attributes, and the padding has {len(self.attributes)}"
            )
        require_size("the padded graphs", (len(listed), self.nodes * self._features + 2 * self.edges), 4)
        nodes = np.zeros((len(listed), self.nodes, self._features), np.float32)
        edges = np.full((len(listed), self.edges, 2), -1, np.int32)
        for at, graph in enumerate(listed):
            inside = graph.edges[graph.edges.max(1) < self.nodes][: self.edges]
            nodes[at, : graph.nodes], edges[at, : len(inside)] = self._of_nodes(graph)[: self.nodes], inside
        mask = np.arange(self.nodes) < np.array([[graph.nodes] for graph in listed])
        return {"nodes": nodes, "edges": edges, "mask": mask}

    def cuts(self, graph: Graph) -> bool:
        """Whether a graph has more nodes or edges than there is room for."""
        return graph.nodes > self.nodes or len(graph.edges) > self.edges

    def _of_nodes(self, graph: Graph) -> NDArray[Any]:
        if self.tags and graph.tags is None:
            raise ValueError("the padding has flags for tags, and a graph has no tags")
        tags = [np.asarray(graph.tags).astype(str)[:, None] == str(tag) for tag in self.tags]
        degrees = np.minimum(graph.degrees, self.degrees - 1)[:, None] == np.arange(self.degrees)
        size = [np.full((graph.nodes, 1), np.log(graph.nodes / self.size))] if self.size else []
        centres, spreads = np.reshape(self.attributes, (-1, 2)).T
        return np.hstack([*tags, degrees, *size, (graph.attributes - centres) / spreads])


class Padded(NamedTuple):
    """The `x` and `y` to certify on, and the `padding` that new graphs must go through."""

    x: dict[str, NDArray[Any]]
    y: NDArray[Any]
    padding: Padding


def pad(
    graphs: Iterable[Graph],
    labels: ArrayLike,
    *,
    padding: Padding | None = None,
    set_aside: int | None = None,
    repeats: Repeats | None = None,
    seed: int = 0,
) -> Padded:
    """Turn graphs into the arrays that `certify` takes, and return `x`, `y` and the `Padding`.

    Sizes, tags and scales that were read off the sample would shape the prior unpaid. So they are fitted on a
    slice of the graphs, picked without looking, which `x` and `y` leave out. Give new and test graphs to the
    `Padding` that is returned, never to `pad`, which would fit another.

    Args:
        graphs: The examples, which must be i.i.d.
        labels: One for each graph.
        padding: One that you fixed without looking at these graphs. Then none are set aside.
        set_aside: How many graphs fit the padding; by default 5%, from 20 to 3,000.
        repeats: If 2% of the graphs look like another, "real" says that each is a draw of its own. Set
            `data.repeats` likewise.
        seed: Picks the slice. If you try several, or several paddings, count them in `searched`.
    """
    listed, y = as_graphs(graphs), np.asarray(labels)
    if y.shape[:1] != (len(listed),):
        raise ValueError(
            f"each of the {len(listed)} graphs needs one label, got labels of shape {y.shape}; the nodes of "
            "one graph are not independent, so no bound here covers a label for each node"
        )
    if padding is not None and (set_aside is not None or not isinstance(padding, Padding)):
        raise ValueError("padding must be an sp.graphs.Padding, and then set_aside would be ignored")
    require_few_repeats(listed, repeats)
    rows = np.arange(len(listed))
    if padding is None:
        count = default_set_aside(len(rows)) if set_aside is None else set_aside
        check_count(1, set_aside=count)
        if len(rows) - count < FEWEST_EXAMPLES:
            raise ValueError(f"a slice of {count} leaves too few of the {len(rows)} graphs; lower set_aside")
        aside, counted = np.split(rows[permutations(seed, "graphs set aside", len(rows))[0]], [int(count)])
        padding, rows = _fitted([listed[row] for row in aside]), np.sort(counted)
    listed = [listed[row] for row in rows]
    if (cut := sum(map(padding.cuts, listed))) > _MANY_CUT * len(listed):
        warnings.warn(
            f"{cut:,} of the {len(listed):,} graphs are cut to fit the padding. A certificate covers that. "
            "If you now try another padding, count both in `searched`.",
            stacklevel=2,
        )
    return Padded(padding(listed), y[rows], padding)


def _fitted(graphs: list[Graph]) -> Padding:
    """Tags are ranked by how many graphs have them, not by their numbers, which a whole file may have set."""
    tags = Counter(tag for one in graphs if one.tags is not None for tag in dict.fromkeys(one.tags.tolist()))
    attributes = np.concatenate([graph.attributes for graph in graphs])
    spreads = attributes.std(0) * attributes.shape[1] ** 0.5  # together they weigh as much as one flag
    return Padding(
        nodes=max(graph.nodes for graph in graphs),
        edges=max(1, *(len(graph.edges) for graph in graphs)),
        tags=tuple(tag for tag, count in tags.most_common(_MOST_TAGS) if count > 1),
        degrees=min(max(int(graph.degrees.max()) for graph in graphs) + 1, _MOST_DEGREES),
        size=float(np.median([graph.nodes for graph in graphs])),
        attributes=tuple(
            zip(attributes.mean(0).tolist(), np.where(spreads > 0, spreads, 1).tolist(), strict=True)
        ),
    )

"""The TU collection's graphs, from a folder in its own format or from one text file in DGCNN's."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_priors._util.text import shortened
from stable_priors.data.limits import MOST_TEXT_BYTES, require_file
from stable_priors.graphs.graph import Graph

Labelled = tuple[list[Graph], NDArray[np.int64]]

_LARGEST = 2**53  # float64 holds every whole number below this
_INDICATOR = "_graph_indicator.txt"
_COMMA = re.compile(r"\s*,\s*|\s+")
_SPACE = re.compile(r"\s+")


def read(path: str | Path) -> Labelled:
    """Return the graphs that a folder or a file holds, and their labels.

    Args:
        path: A folder in the TU format, with NAME_A.txt, NAME_graph_indicator.txt, NAME_graph_labels.txt and
            perhaps NAME_node_labels.txt and NAME_node_attributes.txt. Its edges' labels are not read. Or one
            text file: the number of graphs; then for each a line `nodes label`, and for each of its nodes a
            line `tag degree neighbours... attributes...`.
    """
    return _from_folder(Path(path)) if Path(path).is_dir() else _from_file(Path(path))


def _from_file(path: Path) -> Labelled:
    lines, graphs, labels = _lines(path, _SPACE), [], []
    first, cells = next(lines, (1, []))
    with _at(path, first):
        (count,) = _numbers(cells, int, 1)
    for start, cells in lines:
        with _at(path, start):
            nodes, label = _numbers(cells, int, 2)
        rows = []
        for line, cells in islice(lines, max(nodes, 0)):
            with _at(path, line):
                rows.append(_node(cells))
        with _at(path, start):
            graphs.append(_graph(nodes, rows))
        labels.append(label)
    if len(graphs) != count:
        raise ValueError(f"{path.name!r} says that it has {count:,} graphs, and has {len(graphs):,}")
    return graphs, np.array(labels)


def _node(cells: list[str]) -> tuple[int, list[int], list[float]]:
    tag, degree = _numbers(cells[:2], int, 2)
    return tag, _numbers(cells[2 : 2 + degree], int, degree), _numbers(cells[2 + degree :], float)


def _graph(nodes: int, rows: list[tuple[int, list[int], list[float]]]) -> Graph:
    if not 0 < nodes == len(rows):
        raise ValueError(f"a graph needs one or more nodes and a line for each, got {len(rows)} for {nodes}")
    tags, neighbours, attributes = zip(*rows, strict=True)
    if len(set(map(len, attributes))) > 1:
        raise ValueError("this graph's nodes have different numbers of attributes, or a degree is wrong")
    edges = [(node, other) for node, others in enumerate(neighbours) for other in others]
    return Graph(edges, nodes, tags, attributes)


def _from_folder(folder: Path) -> Labelled:
    if len(found := list(folder.glob(f"[!.]*{_INDICATOR}"))) != 1:
        raise ValueError(f"{folder.name!r} needs one file named NAME{_INDICATOR}, and has {len(found)}")
    name = found[0].name.removesuffix(_INDICATOR)
    files = {
        part: folder / f"{name}_{part}.txt"
        for part in ("A", "graph_labels", "node_labels", "node_attributes")
    }
    owners, labels = _table(found[0], int, 1)[:, 0] - 1, _table(files["graph_labels"], int, 1)[:, 0]
    if not np.array_equal(np.unique(owners), np.arange(len(labels))):
        raise ValueError(
            f"{found[0].name!r} must name each of the graphs 1 to {len(labels):,}, which have labels"
        )
    pairs = _table(files["A"], int, 2) - 1
    if len(strays := pairs[(pairs < 0) | (pairs >= len(owners))]):
        raise ValueError(
            f"{files['A'].name!r} names the node {strays[0] + 1}, and the nodes are 1 to {len(owners):,}"
        )
    if len(bridges := pairs[owners[pairs[:, 0]] != owners[pairs[:, 1]]]):
        raise ValueError(
            f"{files['A'].name!r} has the edge {(bridges[0] + 1).tolist()}, which joins two graphs"
        )
    tags = _of_nodes(files["node_labels"], len(owners), int, 1)
    attributes = _of_nodes(files["node_attributes"], len(owners), float, None)
    graphs = [
        Graph(
            np.searchsorted(nodes, pairs[edges]),
            len(nodes),
            None if tags is None else tags[nodes, 0],
            None if attributes is None else attributes[nodes],
        )
        for nodes, edges in zip(
            *(_split(one, len(labels)) for one in (owners, owners[pairs[:, 0]])), strict=True
        )
    ]
    return graphs, labels


def _split(owners: NDArray[Any], graphs: int) -> list[NDArray[np.intp]]:
    """Return the places that each graph owns, in order."""
    return np.split(np.argsort(owners, kind="stable"), np.bincount(owners, minlength=graphs).cumsum()[:-1])


def _of_nodes(path: Path, nodes: int, kind: type, width: int | None) -> NDArray[Any] | None:
    if not path.exists():
        return None
    if len(table := _table(path, kind, width)) != nodes:
        raise ValueError(f"{path.name!r} has {len(table):,} lines, and there are {nodes:,} nodes")
    return table


def _table(path: Path, kind: type, width: int | None) -> NDArray[Any]:
    lines, rows = _lines(path, _COMMA), []
    with suppress(ValueError, UserWarning), warnings.catch_warnings(action="error"):  # or the loop says why
        table = np.loadtxt(path, delimiter=",", comments=None, ndmin=2, encoding="utf-8-sig")
        fits = width in (None, table.shape[1]) and (abs(table) < _LARGEST).all()
        if fits and np.array_equal(table.astype(kind), table):
            return table.astype(kind)
    for line, cells in lines:
        with _at(path, line):
            rows.append(_numbers(cells, kind, width := width or len(cells)))
    return np.array(rows, kind).reshape(len(rows), width or 0)


def _lines(path: Path, separator: re.Pattern[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that is not blank."""
    require_file(path, MOST_TEXT_BYTES)
    lines = enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1)
    return ((number, separator.split(line.strip())) for number, line in lines if line.strip())


def _numbers(cells: list[str], kind: type, count: int | None = None) -> list[Any]:
    """A whole number may be written as a real one, as NumPy's savetxt does."""
    with suppress(ValueError):
        reals = list(map(float, cells))
        if count in (None, len(cells)) and all(abs(one) < _LARGEST and kind(one) == one for one in reals):
            return list(map(kind, reals))
    expected = f"{'' if count is None else count} {'whole' if kind is int else 'finite'} number(s)".strip()
    raise ValueError(f"expected {expected} in UTF-8, got the cells {shortened(str(cells), 80)}")


@contextmanager
def _at(path: Path, line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name!r}, line {line}: {error}") from None

"""Reading graphs, telling their repeats, and padding them."""

import itertools

import mpmath
import numpy as np
import pytest

from stable_priors.graphs import Graph, Padding, erdos_renyi, erdos_renyi_bayes_error, kinds, pad, read

TEXT = "2\n3 1\n7 1 1 0.5\n8 2 0 2 1.5\n7 1 1 2.5\n2 -1\n9 0 3.5\n7 0 4.5\n"
FOLDER = {  # the same two graphs, with their nodes mixed
    "A": "1, 3\n3, 1\n3, 5\n5, 3\n",
    "graph_indicator": "1\n2\n1\n2\n1\n",
    "graph_labels": "1.0e+00\n-1.0e+00\n",
    "node_labels": "7\n9\n8\n7\n7\n",
    "node_attributes": "0.5\n3.5\n1.5\n4.5\n2.5\n",
}


def written(folder, **changes):
    for part, text in (FOLDER | changes).items():
        (folder / f"TOY_{part}.txt").write_text(text, encoding="utf-8")
    return folder


def renumbered(graph, source):
    order = source.permutation(graph.nodes)
    return Graph(np.argsort(order)[graph.edges], tags=graph.tags[order])


def tagged(count, seed=0):
    source = np.random.default_rng(seed)
    graphs, labels = erdos_renyi(count, 9, seed=seed)
    return [Graph(one.edges, tags=source.integers(30, size=9)) for one in graphs], labels


@pytest.mark.parametrize("form", ["folder", "file", "Windows"])
def test_both_formats_give_the_same_graphs(tmp_path, form):
    path = written(tmp_path) if form == "folder" else tmp_path / "toy.txt"
    if form != "folder":
        path.write_bytes((TEXT if form == "file" else "\ufeff" + TEXT.replace("\n", " \r\n\r\n")).encode())
    (line, apart), labels = read(path)
    assert labels.tolist() == [1, -1]
    assert (line.edges.tolist(), line.tags.tolist()) == ([[0, 1], [1, 2]], [7, 8, 7])
    assert (apart.edges.tolist(), apart.tags.tolist(), apart.attributes.tolist()) == (
        [],
        [9, 7],
        [[3.5], [4.5]],
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2\n3", "3\n3", "says that it has 3 graphs"),
        ("7 0 4.5\n", "", "line 6: .* got 1 for 2"),
        ("8 2 0 2", "8 2 0 3", "line 2: an edge names the node 3"),
        ("8 2 0 2", "8 1 0 2", "line 2: .* or a degree is wrong"),
        ("8 2 0 2", "8 3 0 2", "line 4: expected 3 whole"),
        ("1.5", "nan", "line 4: expected finite"),
        ("1.5", "1,5", "line 4: expected finite"),
    ],
)
def test_a_faulty_file_is_refused_by_line(tmp_path, old, new, message):
    (tmp_path / "toy.txt").write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "toy.txt")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "0, 2\n"}, "names the node 0"),
        ({"A": "1, 2\n"}, "joins two graphs"),
        ({"A": "from, to\n1, 3\n"}, "line 1: expected 2 whole"),
        ({"graph_labels": "1\n"}, "each of the graphs 1 to 1"),
        ({"node_labels": "7\n"}, "1 lines, and there are 5 nodes"),
        ({"node_attributes": "0.5\n3,5\n1.5\n4.5\n2.5\n"}, "line 2: expected 1 finite"),
    ],
)
def test_a_faulty_folder_is_refused(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        read(written(tmp_path, **changes))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Graph([[0, 1, 2], [1, 2, 0]]), "transpose"),
        (lambda: Graph([(0, -1)], 2), "the node -1"),
        (lambda: Graph([]), "nodes must be"),
        (lambda: Graph([(0, 1)], 2, tags=[0.5, 1.0]), "tags must be"),
        (lambda: Graph([(0, 1)], attributes=[[0.0], [np.inf]]), "attributes must be"),
        (lambda: Padding(3, 3), "needs a feature"),
        (lambda: Padding(3, 3, tags=("C",))([Graph([(0, 1)])]), "has no tags"),
        (lambda: pad([Graph([(0, 1), (1, 2)])], [0, 1, 0]), "label for each node"),
        (lambda: pad([[(0, 1)]], [0]), "sp.graphs.Graph"),
        (lambda: pad(*tagged(20)), "leaves too few"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_padding_maps_every_graph():
    star = Graph([(0, 1), (2, 0), (0, 2), (0, 3), (1, 1)], tags=list("CONC"), attributes=[[1], [3], [5], [7]])
    pair = Graph([(0, 1)], tags=["O", "O"], attributes=[[1], [1]])
    x = Padding(3, 3, tags=("C", "O"), degrees=3, size=4, attributes=((1, 2),))([star, pair])
    assert x["edges"].tolist() == [[[0, 1], [0, 2], [-1, -1]], [[0, 1], [-1, -1], [-1, -1]]]
    assert x["mask"].tolist() == [[True] * 3, [True, True, False]]
    assert x["nodes"][0].tolist() == [[1, 0, 0, 0, 1, 0, 0], [0, 1, 0, 1, 0, 0, 1], [0, 0, 0, 1, 0, 0, 2]]
    assert x["nodes"][1, :, 5] == pytest.approx([np.log(0.5), np.log(0.5), 0])


def test_no_counted_graph_shapes_the_padding():
    graphs, _ = tagged(60)
    _, counted, padding = pad(graphs, np.arange(60))
    assert len(counted) == 40
    strange = Graph(list(itertools.combinations(range(30), 2)), tags=[99] * 30)
    others = [strange if at in counted else graph for at, graph in enumerate(graphs)]
    with pytest.warns(UserWarning, match="40 of the 40 graphs are cut"):
        assert pad(others, np.arange(60), repeats="real").padding == padding


def test_the_numbers_of_tags_do_not_matter():
    """A file may have numbered them by all its graphs."""
    graphs, labels = tagged(60)
    renamed = [Graph(one.edges, tags=(7 * one.tags + 3) % 31) for one in graphs]
    assert np.array_equal(pad(graphs, labels).x["nodes"], pad(renamed, labels).x["nodes"])


def test_kinds_are_the_classes_of_isomorphism_on_five_nodes():
    pairs = np.transpose(np.triu_indices(5, 1))
    every = [Graph(pairs[list(kept)], 5) for kept in itertools.product([False, True], repeat=10)]
    assert kinds(every).max() + 1 == 34  # OEIS A000088
    lines = [Graph([(0, 1), (1, 2)], tags=list(tags)) for tags in ("CCO", "OCC", "COC")]
    assert kinds(lines).tolist() == [0, 0, 1]


def test_renumbered_copies_need_an_answer():
    (graphs, labels), source = tagged(50), np.random.default_rng(0)
    graphs += [renumbered(one, source) for one in graphs[:5]]
    labels, padding = np.append(labels, [*labels[:4], 1 - labels[4]]), Padding(9, 36, degrees=3)
    with pytest.raises(ValueError, match="cannot tell 5 of the 55 graphs"):
        pad(graphs, labels)
    with pytest.raises(ValueError, match="remove any copies yourself"):
        pad(graphs, labels, repeats="copies")
    assert len(pad(graphs, labels, padding=padding, repeats="real").y) == 55


def test_the_bayes_error_is_exact_and_is_that_of_the_graphs():
    def chance(edges, p):
        return mpmath.binomial(190, edges) * mpmath.mpf(p) ** edges * (1 - mpmath.mpf(p)) ** (190 - edges)

    exact = float(sum(min(chance(edges, 0.2), chance(edges, 0.3)) for edges in range(191)) / 2)
    assert erdos_renyi_bayes_error() == pytest.approx(exact, rel=1e-9)
    graphs, labels = erdos_renyi(2000)
    assert np.mean([len(one.edges) > 47 for one in graphs] != labels) == pytest.approx(exact, abs=0.015)

"""Certify graph networks, and show the margin bounds of Liao, Urtasun and Zemel beside each certificate.

    python experiments/graphs/run.py erdos-renyi
    python experiments/graphs/run.py nci1 --data NCI1.txt

Each file PROBLEM-*.toml beside this one is a run.
"""

import argparse
import math
from pathlib import Path

import stable_priors as sp
from stable_priors.cli.options import start_jax

HERE = Path(__file__).parent
GRAPHS, TEST_GRAPHS = 4000, 20_000
PADDING = sp.graphs.Padding(nodes=20, edges=96, degrees=12)  # fixed before any graph is drawn
SET_ASIDE = 64


def erdos_renyi(seed):
    graphs, labels = sp.graphs.erdos_renyi(GRAPHS + TEST_GRAPHS, seed=seed)
    return PADDING(graphs[:GRAPHS]), labels[:GRAPHS], (PADDING(graphs[GRAPHS:]), labels[GRAPHS:])


def nci1(path, is_plain):
    graphs, labels = sp.graphs.read(path)
    graphs = graphs if is_plain else map(with_neighbours, graphs)
    return *sp.graphs.pad(graphs, labels, set_aside=SET_ASIDE, repeats="real")[:2], None


def with_neighbours(graph):
    """Join to each atom's tag those of its neighbours, as one round of colour refinement does."""
    tags, around = graph.tags.tolist(), [[] for _ in range(graph.nodes)]
    for one, other in graph.edges:
        around[one].append(tags[other])
        around[other].append(tags[one])
    words = [f"{tag} {sorted(others)}" for tag, others in zip(tags, around, strict=True)]
    return sp.graphs.Graph(graph.edges, tags=words)


def report(name, result, margins):
    made = result.certificate
    test = "" if result.test_risk is None else f", test risk {result.test_risk:.4f}"
    leak = f", leak {made.rule.leak:.1f}" if hasattr(made.rule, "leak") else ""
    print(f"{name}: {made.bound:.4f} ({made.grade}) on {made.rule.m:,} graphs")
    print(f"  risk {made.risk.mean:.4f}, KL {made.terms.kl:.1f}{leak}{test}")
    for form, one in margins.items():
        ratio = one.terms.kl / one.rule.m
        print(
            f"  margin bound, {form}: {one.useless or round(one.bound, 4)}; margin {one.rule.margin:.3g}, "
            f"its risk {one.risk.mean:.2f}, KL / m = {ratio:.3g} = exp({math.log(ratio):.1f})",
            flush=True,
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problem", choices=["erdos-renyi", "nci1"])
    parser.add_argument("--data", type=Path, help="NCI1, as DGCNN's text file or as a TU folder")
    parser.add_argument("--only", default="*", help="one run, such as trajectory")
    parser.add_argument("--seed", type=int, default=0, help="draws other Erdos-Renyi graphs")
    parser.add_argument("--out", type=Path, help="where to write a run folder for each")
    given = parser.parse_args(arguments)
    if (given.problem == "nci1") != bool(given.data) or (given.data and given.seed):
        parser.error("nci1 needs --data and takes no --seed, and erdos-renyi takes no --data")
    if not (files := sorted(HERE.glob(f"{given.problem}-{given.only}.toml"))):
        parser.error(f"there is no {given.problem}-{given.only}.toml")
    start_jax(False)
    for file in files:
        x, y, test = nci1(given.data, "plain" in file.stem) if given.data else erdos_renyi(given.seed)
        result = sp.certify(None, x, y, test=test, config=file, out=given.out and given.out / file.stem)
        report(file.stem, result, sp.graphs.margin_bounds(result, x, y))


if __name__ == "__main__":
    main()

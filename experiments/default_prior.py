"""Cross-fit against the trajectory prior on networks: the evidence for the default kind.

    python experiments/default_prior.py [ADULT.csv]

The optional file is the training part of UCI's Adult table, with no header.
"""

import sys

import pandas as pd
from sklearn import datasets

import stable_priors as sp
from stable_priors.data.datasets import load_dataset

SMALL_CNN = {"name": "cnn", "channels": [8, 16], "strides": [2, 2], "pools": [1, 1], "dense": 0}
SMALL_MLP = {"name": "mlp", "hidden": [64]}


def problems():
    """Yield a name, the inputs, the labels and the model's settings."""
    for name in ("wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True), {"name": "mlp"}
    for path in sys.argv[1:]:
        adult = pd.read_csv(path, header=None, skipinitialspace=True).drop_duplicates().add_prefix("column ")
        for rows in (2000, 30_000):
            yield "adult", adult.iloc[:rows, :-1], adult.iloc[:rows, -1], {"name": "mlp"}
    for classes, rows in ((2, 10_000), (5, 2000), (5, 10_000), (10, 10_000)):
        x, y = datasets.make_classification(
            rows, 30, n_informative=12, n_classes=classes, class_sep=2, random_state=0
        )
        yield "synthetic", pd.DataFrame(x).add_prefix("column "), y, {"name": "mlp"}
    for name, sizes in (("mnist", (500, 2000, 10_000)), ("fashion-mnist", (2000, 10_000))):
        data = load_dataset(name)
        for rows in sizes:
            yield name, data.x[:rows], data.y[:rows], SMALL_MLP
        yield f"{name}, cnn", data.x[:5000], data.y[:5000], SMALL_CNN
        yield name, data.x[:10_000], data.y[:10_000] < 5, SMALL_MLP


if __name__ == "__main__":
    print("| data | rows | classes | cross-fit | trajectory |\n|---|---|---|---|---|")
    for name, x, y, model in problems():
        config = {"model": model, "searched": 1}
        runs = (sp.certify(None, x, y, prior=kind, config=config) for kind in ("cross-fit", "trajectory"))
        bounds = " | ".join(f"{run.certificate.bound:.4f}" for run in runs)
        print(f"| {name} | {len(y):,} | {len(set(y))} | {bounds} |", flush=True)

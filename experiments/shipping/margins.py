"""The margin bounds of each built-in form: `python experiments/shipping/margins.py [gaussians] [mnist]`."""

import sys

import numpy as np

import stable_priors as sp
from stable_priors._util.numbers import rounded_up
from stable_priors.data.datasets import load_dataset


def two_gaussians(m=20_000, seed=0):
    """x is N(2 y e_1, I) in 8 dimensions, scaled to unit norm. The least error is 0.0228."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=m)
    x = random.normal(size=(m, 8)) + 2 * np.outer(2 * y - 1, np.eye(8)[0])
    return x / np.linalg.norm(x, axis=1, keepdims=True), y


def show(problem, model, x, y, test, **arguments):
    result = sp.certify(model, x, y, predictor="mean", test=test, **arguments)
    made = result.certificate
    print(
        f"{problem}, {model}: bound {rounded_up(made.bound)} ({made.grade}), "
        f"margin risk {made.risk.mean:.4f}, c {made.rule.c:.3f}, KL {made.terms.kl:.0f}, "
        f"test risk {result.test_risk:.4f}",
        flush=True,
    )
    return result


def matrices(result):
    return [
        np.asarray(result.initial[name] + w, float) for name, w in sorted(result.posterior.mean.items())[::-1]
    ]


def by_norms(result, x, y):
    """The same ReLU network, bounded by its norms alone, at the best of 64 margins that are paid for."""
    first, second = matrices(result)
    scores = np.maximum(x @ first, 0) @ second
    margins = (scores[:, 1] - scores[:, 0]) * (2 * y - 1)
    norms = [[np.linalg.norm(w, order) for w in (first, second)] for order in (2, "fro")]
    grid = 2 ** (np.arange(-32, 32) / 4)
    return min(
        sp.bounds.spectral_margin(np.mean(margins <= g), g, *norms, 4, len(y), 0.05 / 64) for g in grid
    )


def gaussians():
    data, test = two_gaussians(), two_gaussians(seed=1)
    for model, hidden in {"linear": None, "shel": [1], "relu": [4]}.items():
        config = {"model": {"bias": 0, "hidden": hidden}}
        result = show("two Gaussians", model, *data, test, prior="data-free", features="none", config=config)
    print(f"two Gaussians, relu, by its norms alone: bound {rounded_up(by_norms(result, *data))}")
    made = sp.graphs.dense_margin_bound(matrices(result), *data)
    print(f"two Gaussians, relu, with no Monte Carlo: bound {rounded_up(made.bound)} ({made.grade})")


def mnist():
    data = load_dataset("mnist")
    for model, features in [("linear", "unit"), ("linear", "scattering"), ("shel", "scattering")]:
        show(f"MNIST, {features}", model, data.x, data.y, data.test, prior="cross-fit", features=features)


if __name__ == "__main__":
    for problem in sys.argv[1:] or ["gaussians", "mnist"]:
        {"gaussians": gaussians, "mnist": mnist}[problem]()

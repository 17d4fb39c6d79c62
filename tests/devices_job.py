"""A small job of every sharded kind, which test_devices.py runs under different sets of devices.

Usage: devices_job.py DATA FOLDER MODE. The mode `export` also lowers each stage for TPU and CUDA.
"""

import gc
import json
import re
import sys
from collections import Counter, defaultdict
from contextlib import nullcontext
from functools import partial, update_wrapper
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax

data, folder, mode = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
gc.set_threshold(100_000, 50, 100)  # as in conftest.py
sys.path.insert(0, str(Path(__file__).parents[1]))
jit, stages = jax.jit, defaultdict(Counter)


class ExportingJit:
    """Stands in for the package's `jax.jit`, and exports each stage as it is called on real arrays."""

    def __init__(self, function, **options):
        self.jitted, self.name = jit(function, **options), function.__name__
        self.trace, self.seen = self.jitted.trace, set()
        update_wrapper(self, function)

    def __get__(self, instance, owner):
        return self if instance is None else partial(self, instance)

    def __call__(self, *arguments, **keywords):
        leaves, structure = jax.tree.flatten((arguments, keywords))
        if structure not in self.seen and not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            self.seen.add(structure)
            exported = jax.export.export(self.jitted, platforms=("tpu", "cuda"))(*arguments, **keywords)
            products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", exported.mlir_module())
            full = sum(product.count("HIGHEST") == 2 for product in products)
            stages[self.name].update({"products": len(products), "full precision": full})
        return self.jitted(*arguments, **keywords)


def ours_exported(function, **options):
    ours = getattr(function, "__module__", "").startswith("stable_priors")
    return (ExportingJit if ours else jit)(function, **options)


def choices_of_unlike_hosts():
    """Give the second host other features, priors, posteriors and scores, and report what it ends with."""
    import stable_priors as sp
    from stable_priors.evaluation.predictors import draw
    from stable_priors.pipeline import problem

    host, fit_features = jax.process_index(), problem.fit_features
    if host:
        problem.fit_features = lambda settings, rows: fit_features(settings, rows + 0.01)
        draw.min = max  # it ranks the draws the other way

    class Mirrored(sp.Recipe):
        size = 2

        def build(self, task, sample, seed):
            def prior(rate):
                def centre(part):
                    return sp.descend(task, part, optax.sgd(rate), steps=3)

                return sp.priors.unseen(centre, sample, sigma=sp.priors.Ladder.around(0.1))

            return [prior(rate) for rate in ((4.0, -4.0) if host else (-4.0, 4.0))]

    with np.load(data) as arrays:
        x, y = arrays["x"], arrays["y"]
    config = {"posterior": {"steps": 5, "learning_rate": 0.1 + host, "tries": 8}}
    result = sp.certify(
        "linear", x, y, prior=Mirrored(), predictor="fixed", features="standardise", config=config
    )
    return {
        "choice": vars(result.choice),
        "certificate": [result.certificate.bound, result.certificate.grade, result.prior.sigma],
        "arrays": [leaf.tolist() for leaf in jax.tree.leaves((result.params, result.features.arrays))],
    }


def grade_of_this_hosts_weights():
    """Only the first host's weights are scored. The second's get every example wrong."""
    import stable_priors as sp

    y = np.arange(60) % 2
    sample = sp.data.Sample(np.eye(2)[y], y)
    task = sp.models.task("linear", sample)
    kernel = np.eye(3, 2, dtype=np.float32) * (-3 if jax.process_index() else 3)
    posterior = sp.Gaussian({"head/kernel": kernel}, {"head/kernel": np.float32(0.5)})
    made = sp.assess(task, sample, sp.priors.data_free(task, sample, sigma=1.0), posterior, draws=500)
    return made.grade


def main():
    if mode == "export":
        jax.jit = ours_exported
    from stable_priors.cli import main as command
    from stable_priors.data import shards

    common = ["--data", data, "--learning-rate", "0.5", "--steps", "3"]
    common += ["--distributed"] * (mode == "distributed")
    common += ["--set", "posterior.steps=5", "--set", "risk.draws=500", "--sigma", "0.1"]

    def run(*flags):
        return command([*map(str, flags), *common])

    # With no room for a copy of S, it is dealt out. Eight devices and two hosts each take one job so.
    dealing = mock.patch.object(shards, "capacity", lambda: 0)
    with dealing if mode == "plain" else nullcontext():
        assert run("stability", "--neighbours", 11, "--out", folder / "stability.json") == 0
    with dealing if mode == "distributed" else nullcontext():
        assert run("run", "--prior", "cross-fit", "--features", "unit", "--out", folder / "run") == 0
    fixed = ["run", "--data", data, "--model", "mlp", "--set", "model.hidden=[4]", "--predictor", "fixed"]
    fixed += ["--steps", "3", "--set", "prior.folds=3", "--out", str(folder / "trajectory")]
    assert command(fixed + ["--distributed"] * (mode == "distributed")) == 0

    from stable_priors.checks import Plan, run_checks

    findings = run_checks(Plan(repeats=37), ["sampling"]).findings["sampling"]
    if mode == "export":
        import stable_priors as sp

        with np.load(data) as arrays:
            x, y = arrays["x"], arrays["y"]
        small = {"posterior": {"steps": 5}, "risk": {"draws": 500}, "features": {"scales": 1, "angles": 2}}
        small |= {"prior": {"steps": 1}, "neighbours": {"count": 11, "strategies": "fresh"}}
        sp.certify("linear", x, y, config=small).predict(x[:2])
        run_checks(Plan(repeats=2), ["population", "coins"])
    from stable_priors._runtime.devices import place, spread
    from stable_priors._runtime.meshes import unsharded
    from stable_priors._runtime.parts import ITEMS

    # Each host offers its own number.
    hosts_seen = spread(jax.numpy.add, np.zeros(8, np.int32), jax.process_index()).tolist()
    summary = {
        "devices": jax.device_count(),
        "hosts_seen": hosts_seen,
        "gathered": unsharded(place(np.arange(8), ITEMS)).tolist(),
        "check": repr(findings),
        "stages": stages,
    }
    from tests import shards_job

    summary |= {"bits": shards_job.reads_the_first_hosts_bits()}
    if mode != "distributed":
        summary |= {"walk": shards_job.neighbours_ignore_their_folds(), "work": shards_job.work_of_a_device()}
    if mode == "distributed":
        from stable_priors.hosts import as_on_first_host

        host = jax.process_index()
        sent = as_on_first_host(
            [np.nextafter(1.0, 2 - 2 * host).item(), np.arange(3 - host), np.zeros(0), not host]
        )
        summary |= {"sent": repr(sent), "chosen": choices_of_unlike_hosts()}
        summary |= {"grade": grade_of_this_hosts_weights()}
    folder.with_suffix(".json").write_text(json.dumps(summary))


main()

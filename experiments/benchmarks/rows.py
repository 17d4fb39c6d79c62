"""What is compared with what, at which size, and the ratio to reach."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from experiments.benchmarks import cold, release
from experiments.benchmarks.reading import compared
from experiments.benchmarks.timing import Timing, in_new_process, middle, repeated, timed_apart

NEIGHBOURS, NEIGHBOUR_STEPS = 64, 4
NEIGHBOUR_EXAMPLES = {"mlp": 2000, "784-64-10": 20_000}
BOUND = ("bound", "maurer", "--risk", "0.1", "--kl", "100", "--m", "10000", "--delta", "0.05")


apart = cache(timed_apart)  # rows share measurements


@dataclass(frozen=True)
class Comparison:
    ours: Timing
    baseline: Timing
    counts_compilation: bool = False
    of_memory: bool = False

    @property
    def ratio(self) -> float:
        """How many times faster or smaller ours is, or 0 if it did not do the work."""
        if self.of_memory:
            return self.baseline.peak / self.ours.peak
        seconds = self.ours.seconds + self.counts_compilation * self.ours.compilation
        return 0.0 if self.ours.failed or not seconds else self.baseline.seconds / seconds


@dataclass(frozen=True)
class Row:
    name: str
    against: str
    target: float | None  # None where the figure is only reported
    compare: Callable[[int], Comparison]  # given the divisor of the sizes


def monte_carlo(model: str, divisor: int) -> Comparison:
    draws, m = 150_000 // divisor, 30_000 // divisor
    return Comparison(
        apart("ours.monte_carlo", model, draws, m), apart("baselines.monte_carlo", model, draws, 200)
    )


def data_free(model: str, method: str, published: float, _: int) -> Comparison:
    ours = apart("ours.data_free_certificate", method, published)
    return Comparison(ours, apart("baselines.data_free_certificate", model, 20), counts_compilation=True)


def hold_out(model: str, published: float, _: int) -> Comparison:
    """Not like for like: the baseline also trains a posterior, and all of the `cnn`'s filters."""
    ours = apart("ours.hold_out_certificate", model, published)
    return Comparison(ours, apart("baselines.split_certificate", model, 5), counts_compilation=True)


def posterior_step(model: str, variances: str | None, steps: int, divisor: int) -> Comparison:
    ours = apart("ours.posterior_step", model, variances, steps // divisor)
    return Comparison(ours, apart("baselines.posterior_step", model, 20))


def neighbours(model: str, divisor: int) -> Comparison:
    work = (model, NEIGHBOUR_EXAMPLES[model], NEIGHBOUR_STEPS, NEIGHBOURS // divisor)
    return Comparison(apart("ours.neighbours", *work), apart("baselines.neighbours", *work))


def neighbour_rate(divisor: int) -> Comparison:
    work = ("mlp", NEIGHBOUR_EXAMPLES["mlp"], NEIGHBOUR_STEPS, count := NEIGHBOURS // divisor)
    weights = 784 * 600 + 2 * 600 * 600 + 600 * 10
    gradient = work[1] * (6 * weights - 2 * 784 * 600)  # none flows back to the input
    needed = gradient * (NEIGHBOUR_STEPS + count * (NEIGHBOUR_STEPS - 1))  # a first step reuses S's gradient
    return Comparison(apart("ours.neighbours", *work), Timing(needed * apart("ours.product").seconds))


def step_counts(model: str, kind: str, spacing: int, _: int) -> Comparison:
    steps = tuple(range(spacing, 33 * spacing, spacing))
    return Comparison(apart("ours.priors", model, kind, steps), apart("ours.priors", model, kind, steps[-1:]))


def trajectory_step(hidden: tuple[int, ...], divisor: int) -> Comparison:
    (ours, gradient), peak = in_new_process("walking.step_and_gradient", 60_000 // divisor, 28, hidden)
    return Comparison(replace(ours, peak=peak), gradient)


def csv(kind: str, of_memory: bool, divisor: int) -> Comparison:
    return Comparison(*compared(kind, divisor), of_memory=of_memory)


def command(arguments: tuple[str, ...], _: int) -> Comparison:
    def run(*options: str) -> str:
        line = [sys.executable, *options, "-m", "stable_priors", *arguments]
        return subprocess.run(line, check=True, capture_output=True, text=True).stderr

    imported = "jax" in run("-X", "importtime").split()
    ours = Timing(repeated(run, 3))
    return Comparison(replace(ours, failed=True, note="imports JAX") if imported else ours, Timing(1.0))


def cold_run(data: str, loosest: float, _: int) -> Comparison:
    return Comparison(middle(partial(cold.run, data, loosest)), apart("cold.imports"))


def since_release(data: str, _: int) -> Comparison:
    return Comparison(*release.compared(data))


_in_one_process = cache(in_new_process)


def second_call(changed: str, _: int) -> Comparison:
    timings, _ = _in_one_process("cold.second_calls")
    return Comparison(timings[changed], timings["seed"], counts_compilation=True)


ROWS = (
    Row("risk-mlp", "a draw for each example", 150, partial(monte_carlo, "mlp")),
    Row("risk-cnn", "a draw for each example", 30, partial(monte_carlo, "cnn")),
    Row(
        "data-free-mlp",
        "PBB's data-free prior, 0.3155",
        50,
        partial(data_free, "mlp", "quick-data-free", 0.3155),
    ),
    Row(
        "data-free-cnn",
        "PBB's data-free prior, 0.2165",
        50,
        partial(data_free, "cnn", "data-free-cnn", 0.2165),
    ),
    Row("f-quad-mlp", "PBB's data-free prior, 0.3155", None, partial(data_free, "mlp", "f-quad", 0.3155)),
    Row("hold-out-mlp", "PBB's split prior, 0.0279", 10, partial(hold_out, "mlp", 0.0279)),
    Row("hold-out-cnn-hand-set-filters", "PBB's split prior, 0.0155", 20, partial(hold_out, "cnn", 0.0155)),
    Row("step-mlp", "PBB's step", 2, partial(posterior_step, "mlp", None, 1000)),
    Row("step-cnn", "PBB's step", 2, partial(posterior_step, "cnn", None, 320)),
    Row("step-mlp-per-weight", "PBB's step", 2, partial(posterior_step, "mlp", "per-weight", 1000)),
    Row("step-cnn-per-weight", "PBB's step", 2, partial(posterior_step, "cnn", "per-weight", 320)),
    Row("neighbours-rate", "JAX's matrix product", 0.7, neighbour_rate),
    Row("neighbours-mlp", "retraining", None, partial(neighbours, "mlp")),
    Row("neighbours-784-64-10", "retraining", 2, partial(neighbours, "784-64-10")),
    Row("step-counts-cross-fit", "the longest alone", 1 / 1.5, partial(step_counts, "mlp", "cross-fit", 16)),
    Row(
        "step-counts-measured", "the longest alone", 1 / 1.5, partial(step_counts, "784-64-10", "measured", 1)
    ),
    Row("trajectory-mlp", "one gradient over S", 1 / 1.5, partial(trajectory_step, (600, 600, 600))),
    Row("trajectory-784-64-10", "one gradient over S", 1 / 1.5, partial(trajectory_step, (64,))),
    Row("csv-floats", "pandas.read_csv", 1 / 4, partial(csv, "floats", False)),
    Row("csv-floats-memory", "pandas.read_csv", 1 / 3, partial(csv, "floats", True)),
    Row("csv-mixed", "pandas.read_csv", 1 / 4, partial(csv, "mixed", False)),
    Row("csv-mixed-memory", "pandas.read_csv", 1 / 3, partial(csv, "mixed", True)),
    Row("csv-commas", "pandas.read_csv", 1 / 4, partial(csv, "commas", False)),
    Row("csv-wide", "pandas.read_csv", 1 / 4, partial(csv, "wide", False)),
    Row("command-help", "1 s", 1, partial(command, ("--help",))),
    Row("command-bound", "1 s", 1, partial(command, BOUND)),
    Row("cold-digits", "importing JAX", 1 / 5, partial(cold_run, "digits", 0.2314)),
    Row("cold-breast-cancer", "importing JAX", 1 / 5, partial(cold_run, "breast_cancer", 0.1424)),
    Row("default-mnist", "the first release", 2, partial(since_release, "mnist")),
    Row("second-delta", "another seed", 1 / 1.5, partial(second_call, "delta")),
    Row("second-m", "another seed", None, partial(second_call, "m")),
)

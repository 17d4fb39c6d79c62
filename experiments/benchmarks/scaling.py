"""Time every command and public function on a small input, and on three large ones.

    python experiments/benchmarks/scaling.py [--only SIZE ...]
    python experiments/benchmarks/scaling.py --features [--only small large]

With --features, it times the kinds of predictor, the stages, graphs, policies and learners instead,
from Python and then, after a slash, by the command.
A cell gives the seconds of work, and in brackets those of compilation. Rows reuse earlier rows' code.
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from experiments.benchmarks.table import memory, print_head, print_line
from experiments.benchmarks.timing import CLOCK_VARIABLE, Timing, in_new_process

SIZES = {  # examples, classes and hidden layers, on 100 features
    "small": (1000, 10, [64]),
    "examples": (10_000, 10, [64]),
    "classes": (1000, 100, [64]),
    "weights": (1000, 10, [3100, 3100]),
}
FEATURE_SIZES = {"small": (700, 13, 3), "large": (60_000, 90, 20)}  # examples, features and classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SIZES | FEATURE_SIZES)
    parser.add_argument("--features", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="for a run pinned to one busy core")
    flags = parser.parse_args()
    sizes = FEATURE_SIZES if flags.features else SIZES
    if not set(chosen := flags.only or list(sizes)) <= set(sizes):
        parser.error(f"the sizes of this table are {', '.join(sizes)}")
    if flags.cpu_time:
        os.environ[CLOCK_VARIABLE] = "cpu"
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    work = "features.time_all" if flags.features else "operations.time_all"
    columns = [in_new_process(work, *sizes[size]) for size in chosen]
    print_head("", *chosen)
    for name in columns[0][0]:
        print_line(name, *(cell(timings[name]) for timings, _ in columns))
    print_line("peak GiB", *(memory(peak) for _, peak in columns))


def cell(timings: list[Timing]) -> str:
    return " / ".join(f"{one.seconds:.2f} ({one.compilation:.0f})" for one in timings)


if __name__ == "__main__":
    main()

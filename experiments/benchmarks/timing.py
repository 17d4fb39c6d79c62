"""Time a piece of work in a process of its own, with its compilation and its peak memory apart."""

import multiprocessing
import os
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

CLOCK_VARIABLE = "BENCHMARK_CLOCK"  # "cpu" counts CPU time, for one core of a busy machine


@dataclass(frozen=True)
class Timing:
    seconds: float  # without compilation
    compilation: float = 0.0
    peak: float = 0.0  # bytes resident, the libraries included
    extrapolated: bool = False
    note: str = ""
    failed: bool = False

    def each_of(self, count: int) -> "Timing":
        return replace(self, seconds=self.seconds / count)


def clock() -> float:
    if os.environ.get(CLOCK_VARIABLE) != "cpu":
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def in_new_process(name: str, *arguments: Any) -> tuple[Any, int]:
    """Call `module.function` of this folder away from the others' threads and compiled code.

    Return its result and the process's peak memory in bytes.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, name, *arguments).result()


def timed_apart(name: str, *arguments: Any) -> Timing:
    timing, peak = in_new_process(name, *arguments)
    return replace(timing, peak=peak)


def _with_peak(name: str, *arguments: Any) -> tuple[Any, int]:
    result = pkgutil.resolve_name(f"{__package__}.{name}")(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return result, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def repeated(work: Callable[[], Any], times: int) -> float:
    """Return the median seconds of a call, after one to warm up."""
    work()
    ticks = [clock()]
    for _ in range(times):
        work()
        ticks.append(clock())
    return statistics.median(end - start for start, end in pairwise(ticks))


def middle(measure: Callable[[], Timing]) -> Timing:
    """Return the median of three measurements, for short work that must start cold. It fails if any does."""
    timings = sorted((measure() for _ in range(3)), key=lambda one: one.seconds + one.compilation)
    return next((one for one in timings if one.failed), timings[1])


def with_jax(work: Callable[[], Any]) -> tuple[Timing, Any]:
    """Run once. JAX reports when it starts and stops tracing, lowering and compiling, which may nest."""
    import jax

    starts, compilation = [], 0.0

    def started(event: str, *_: Any, **__: Any) -> None:
        if event.startswith("/jax/core/compile"):
            starts.append(clock())

    def stopped(event: str, *_: Any, **__: Any) -> None:
        nonlocal compilation
        if event.startswith("/jax/core/compile"):
            start = starts.pop()
            compilation += 0 if starts else clock() - start

    jax.monitoring.register_scalar_listener(started)
    jax.monitoring.register_event_duration_secs_listener(stopped)
    start = clock()
    result = jax.block_until_ready(work())
    timing = Timing(clock() - start - compilation, compilation)
    jax.monitoring.unregister_scalar_listener(started)
    jax.monitoring.unregister_event_duration_listener(stopped)
    return timing, result


def product_seconds(square: Callable[[int], Any], multiply: Callable[[Any], Any]) -> Timing:
    """The seconds for one float32 operation in a matrix product, at the best of three square sizes."""
    return Timing(min(repeated(partial(multiply, square(n)), 3) / (2 * n**3) for n in (1024, 2048, 3072)))

"""Small work is nearly all compilation, so it is compiled less carefully, and for fewer shapes."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
from joblib import cpu_count

from stable_priors._runtime.checksums import is_traced, is_tracing
from stable_priors._runtime.memory import bytes_of

# Work is a count of the numbers computed. Brief work takes under 0.2 s even if it is not optimised.
BRIEF, MODEST = 2**26, 2**32
_FEWEST_ROWS, _MOST_BYTES = 4096, 2**25  # of padded arrays

_FOR_BRIEF: dict[str, Any] = {"xla_backend_optimization_level": 0}
_FOR_MODEST: dict[str, Any] = {}
if version("jaxlib").startswith("0.10."):  # it still has an older code generator, which takes half as long
    _FOR_BRIEF |= {"xla_cpu_use_fusion_emitters": False}
    # It compiles a program in 32 parts, and each costs time even if no core is free to take it.
    _FOR_BRIEF |= {"xla_cpu_parallel_codegen_split_count": min(cpu_count(), 32)}
    # YNNPACK's kernels are slower than that generator's on small arrays.
    _FOR_MODEST = _FOR_BRIEF | {
        "xla_backend_optimization_level": 1,
        "xla_cpu_experimental_ynn_fusion_type": "",
    }


def compiled(function: Callable[..., Any], work: float, **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with as much optimisation on a CPU as `work` repays. Call the result at once.

    `function` must be the same object each time. The effort changes the rounding, so take `work` from shapes
    alone, and make it infinite for any computation that `verify` repeats and that may magnify rounding.
    """
    is_open = jax.default_backend() == "cpu" and not jax.config.values["jax_disable_most_optimizations"]
    if work > MODEST or not is_open or is_tracing(()):  # only an outermost `jit` takes options
        return _jit(function, (), **options)
    effort = tuple((_FOR_BRIEF if work <= BRIEF else _FOR_MODEST).items())
    return lambda *arguments: _jit(function, () if is_traced(arguments) else effort, **options)(*arguments)


@cache
def _jit(function: Callable[..., Any], effort: tuple[Any, ...], **options: Any) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=dict(effort), **options)


def padded(rows: Any) -> Any:
    """Lengthen small arrays on a lone CPU to a power of 4, so that nearby sizes share their programs.

    Only a program that is told the true number of rows, and reads none beyond it, may be given these.
    """

    def missing(leaf: Any) -> int:
        return max(4 ** (((len(leaf) - 1).bit_length() + 1) // 2), _FEWEST_ROWS) - len(leaf)

    def pad(leaf: Any) -> Any:
        return np.pad(leaf, [(0, missing(leaf))] + [(0, 0)] * (leaf.ndim - 1)) if leaf.ndim else leaf

    if jax.default_backend() != "cpu" or jax.device_count() > 1 or is_tracing(rows):
        return rows
    added = sum(missing(leaf) * bytes_of(leaf) // len(leaf) for leaf in jax.tree.leaves(rows) if leaf.ndim)
    return jax.tree.map(pad, rows) if bytes_of(rows) + added <= _MOST_BYTES else rows

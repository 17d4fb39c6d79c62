"""Spread independent pieces of work over every device."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from joblib import Parallel, delayed

from stable_priors._runtime.memory import bytes_of, capacity, joined
from stable_priors._runtime.parts import ITEMS, is_parts, sharding, side_by_side
from stable_priors._runtime.programs import compiled
from stable_priors._util.progress import track
from stable_priors._util.room import GIB

_WIDEST = 32
_QUEUED_BYTES = 2**24  # of inputs and results, before widening
_READS = 32  # of a long stage's results: enough to show progress, and to keep threads even


def spread(function: Callable[..., Any], items: Any, *shared: Any, label: str = "", **how: Any) -> Any:
    """Stack `function(item, *shared)` over the leading axis of `items`, as NumPy arrays.

    Each device takes `width` items at a time, and every device sees all of `shared`. `function` is
    compiled once for each shape, so it must be the same object from call to call; static arguments
    travel as static fields of pytrees in `shared`.
    """
    rounds = spread_rounds(function, items, *shared, label=label, **how)
    return joined(rounds, len(jax.tree.leaves(items)[0]), f"the stage {label!r}" if label else "this stage")


def spread_rounds(
    function: Callable[..., Any],
    items: Any,
    *shared: Any,
    width: int = 1,
    label: str = "",
    threads: int = 1,
    work: float = math.inf,
) -> Iterator[Any]:
    """Like `spread`, but yield each round's results, for callers that reduce them as they come.

    A lone CPU runs `threads` rounds at once. `work` is that of all rounds, as `compiled` takes it.
    """
    count, devices = len(jax.tree.leaves(items)[0]), jax.device_count()
    per_round = devices * min(width, -(-count // devices))
    program, shared = compiled(_mapped(function), work, out_shardings=sharding()), place(shared)
    items = jax.device_get(items)  # NumPy picks a round's rows far faster than a call to the device does

    def one_round(start: int) -> Any:
        rows = np.minimum(np.arange(start, start + per_round), count - 1)  # the last item pads the last round
        return program(place(jax.tree.map(lambda leaf: leaf[rows], items), ITEMS), shared)

    starts = range(0, count, per_round)
    results = fetched(one_round, starts, threads, bytes_of(items) * per_round // count)
    for start, result in zip(track(starts, label), results, strict=True):
        yield jax.tree.map(itemgetter(slice(count - start)), result)


def fetched(function: Callable[[int], Any], starts: range, threads: int, input_bytes: int) -> Iterator[Any]:
    """Map in order, and bring the results to the host. Each call sends `input_bytes` to the devices.

    A device idles while the host waits for it, so calls after the first, which compiles, are queued in
    groups that are read together. On a lone CPU, where XLA leaves cores idle in small products and Fourier
    transforms, the groups overlap in `threads`; -1 is one for each core. JAX's context managers reach no
    other thread, so `function` must not depend on them.
    """

    def read(group: range) -> list[Any]:
        return jax.device_get([function(start) for start in group])

    (first,) = read(starts[:1])
    yield first
    room = _QUEUED_BYTES * widening() // max(input_bytes + bytes_of(first), 1)
    is_simulated = is_cpu() and jax.device_count() > 1  # such devices share the threads on which they wait
    depth = 1 if is_simulated else max(min(room, -(-len(starts) // _READS)), 1)
    groups = [starts[at : at + depth] for at in range(1, len(starts), depth)]
    if threads == 1 or not is_cpu() or is_simulated:
        yield from chain.from_iterable(map(read, groups))
        return
    in_threads = Parallel(threads, prefer="threads", require="sharedmem", return_as="generator")
    yield from chain.from_iterable(in_threads(map(delayed(read), groups)))


def place(values: Any, *axes: str | None) -> Any:
    """Put a pytree on the devices, split along the axis marked `ITEMS`, or else whole on each.

    With several hosts, every device gets the first host's values. The others' may differ by rounding, and
    what is scored must be what is written. `Parts` are there already.
    """
    target = sharding(*axes)

    def from_first_host(leaf: Any) -> Any:
        if is_parts(leaf):
            return leaf
        if jax.process_count() == 1 or (isinstance(leaf, jax.Array) and not leaf.is_fully_addressable):
            return jax.device_put(leaf, target)
        if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            data = from_first_host(jax.random.key_data(leaf))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))
        own = np.asarray(jnp.asarray(leaf))
        first = np.asarray(multihost_utils.broadcast_one_to_all(own), own.dtype)
        return jax.make_array_from_callback(first.shape, target, lambda part: first[part])

    if jax.device_count() == 1:
        return jax.device_put(values, target)
    return jax.tree.map(from_first_host, values, is_leaf=is_parts)


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def widening() -> int:
    """How many times more work than a CPU this device takes at once: about one for each GiB that it has.

    It is a power of two, and what is free plays no part, so that runs repeat and hosts agree.
    """
    return 1 if is_cpu() else 2 ** int(np.log2(np.clip(capacity() / GIB, 1, _WIDEST)))


def unfused(function: Callable[[jax.Array], jax.Array], argument: jax.Array) -> jax.Array:
    """Return `function(argument)`. On a CPU it is computed in a branch that is always taken.

    XLA would otherwise compute it inside each loop that reads the result, where it may not vectorise.
    """
    if not is_cpu():
        return function(argument)
    shape, always = jax.eval_shape(function, argument), jax.lax.optimization_barrier(jnp.bool_(True))
    return jax.lax.cond(always, function, lambda _: jnp.zeros_like(shape), argument)


@cache
def _mapped(function: Callable[..., Any]) -> Any:
    def mapped(items: Any, shared: Any) -> Any:
        return side_by_side(function, items, *shared)

    mapped.__name__ = getattr(function, "__name__", "mapped")  # as logs and profiles will show it
    return mapped

"""Overlap calls that spend their time outside the interpreter, as Arrow's and NumPy's do."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # the interpreter's lock would leave more of them idle


def begun(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Future[Result]]]:
    """Yield each item with its call. Only a few calls run ahead, so the items need not all fit in memory."""
    threads, ahead = min(cpu_count(), _MOST_THREADS), deque[tuple[Item, Future[Result]]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            ahead.append((item, pool.submit(function, item)))
            if len(ahead) > threads:
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()

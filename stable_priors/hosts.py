"""Run one job on several hosts. The first makes every choice, and writes the result."""

import hashlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")

_PIECE = 2**26  # bytes sent at once, since they pass through every device

COORDINATOR, PROCESSES, PROCESS = (
    "JAX_COORDINATOR_ADDRESS",
    "STABLE_PRIORS_PROCESSES",
    "STABLE_PRIORS_PROCESS",
)


def join_hosts() -> None:
    """Start `jax.distributed`. Call it on every host, before any array is made.

    JAX finds the other hosts under Slurm and Open MPI and on a TPU pod. Elsewhere, set the three variables
    above: the first host's address and port, the number of processes, and this one's number from 0.
    """
    if jax.distributed.is_initialized():
        return
    try:
        if PROCESSES in os.environ or PROCESS in os.environ:
            address = os.environ[COORDINATOR]
            jax.distributed.initialize(
                address,
                int(os.environ[PROCESSES]),
                int(os.environ[PROCESS]),
                cluster_detection_method="deactivate",
                # JAX would listen on every interface, even for a job that stays on this machine.
                coordinator_bind_address=address if address.startswith("127.") else None,
            )
        else:
            jax.distributed.initialize()
    except (KeyError, IndexError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"cannot join the other hosts ({error}): launch under Slurm or Open MPI or on a TPU pod, "
            f"or set {COORDINATOR} (host:port), {PROCESSES} and {PROCESS}"
        ) from error


def is_first_host() -> bool:
    """Whether this process is the one that prints and writes. True when there is only one."""
    return jax.process_index() == 0


def as_on_first_host(values: T) -> T:
    """Return the first host's pytree of numbers and arrays on every host. All must call this together.

    Hosts may round differently, so whatever a choice reads goes through here, and all take the same branch.
    """
    return jax.tree.map(_from_first_host, values) if jax.process_count() > 1 else values


def ask_first_host(question: Callable[[], object]) -> bool:
    """Call `question` on the first host alone, and return its truth on every host. All must call this.

    If it raises there, the others raise too, since they would otherwise wait for ever.
    """
    answer, failure = False, b""
    try:
        answer = is_first_host() and bool(question())
    except BaseException as error:
        failure = (str(error) or type(error).__name__).encode(errors="replace")
        raise
    finally:
        answer, heard = as_on_first_host((answer, np.frombuffer(failure, np.uint8)))
    if heard.size:
        raise ValueError(f"on the first host, {heard.tobytes().decode()}")
    return answer


def require_same_model(describe: Callable[[], str]) -> None:
    """Each host scores a share of the draws with the arrays that its own code holds."""
    require_same(describe, "models differ in frozen weights, in code or in their loss")


def require_same(describe: Callable[[], str], difference: str) -> None:
    """Refuse on every host if any gives another description. All must call this together."""
    if jax.process_count() > 1:
        own = np.frombuffer(hashlib.sha256(describe().encode()).digest(), np.uint8)
        if (multihost_utils.process_allgather(own) != own).any():
            raise ValueError(f"the hosts' {difference}; give them all the same")


def differs_from_first_host(values: Any) -> bool:
    """Whether this host's pytree holds other numbers than the first one's. All must call this together."""
    if jax.process_count() == 1:
        return False
    pairs = zip(jax.tree.leaves(values), jax.tree.leaves(as_on_first_host(values)), strict=True)
    return any(np.asarray(own).tobytes() != np.asarray(first).tobytes() for own, first in pairs)


def _from_first_host(leaf: Any) -> Any:
    def broadcast(array: np.ndarray) -> np.ndarray:  # as bytes, since JAX would round a float64
        sent = np.frombuffer(array.tobytes(), np.uint8)
        received = np.empty_like(sent)
        for piece in (slice(at, at + _PIECE) for at in range(0, sent.size, _PIECE)):
            received[piece] = multihost_utils.broadcast_one_to_all(sent[piece])
        return received.view(array.dtype).reshape(array.shape)

    own = np.asarray(leaf)
    shape = tuple(broadcast(np.array(own.shape, np.int64)))  # a rank or a code's length may differ too
    first = broadcast(own if own.shape == shape else np.zeros(shape, own.dtype))
    return first if isinstance(leaf, np.ndarray | jax.Array) else type(leaf)(first)

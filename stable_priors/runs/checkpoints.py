"""A run's weights, as Orbax checkpoints."""

import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from stable_priors._runtime.memory import bytes_of
from stable_priors._runtime.weights import Weights
from stable_priors._util.room import require_bytes

_PLAIN = re.compile(r"(?!/(gs|s3|az|hf)\b)[\w/.-]+", re.ASCII)


def write_checkpoints(folder: Path, named: dict[str, Weights]) -> None:
    with _plain_alias(folder) as alias, _unlogged(), _checkpointer() as checkpointer:
        for name, weights in named.items():
            checkpointer.save(alias / name, weights)
    for marker in folder.glob("*/commit_success.txt"):
        marker.write_bytes(b"")  # Orbax writes this machine's path there


def read_checkpoint(path: Path) -> Weights:
    with _plain_alias(path.parent) as alias, _checkpointer() as checkpointer:
        require_bytes(repr(path.name), bytes_of(checkpointer.handler.metadata(alias / path.name)))
        restored = checkpointer.restore(alias / path.name)
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), restored)


def _checkpointer() -> ocp.Checkpointer:
    """A synchronous checkpointer that waits for no other host, since only one of them writes."""
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )


@contextmanager
def _plain_alias(folder: Path) -> Iterator[Path]:
    """Yield a temporary symbolic link to `folder`, since Orbax must never be shown a user's path.

    It reads `[` as a pattern, a backslash as a slash, and /gs/ or /s3/ as a bucket. It then writes
    checkpoints that cannot be read, and says nothing.
    """
    # TMPDIR is a user's path too: in a PBS array job it has brackets.
    parent = None if _PLAIN.fullmatch(tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(dir=parent) as temporary:
        alias = Path(temporary, "run")
        alias.symlink_to(folder.resolve(), target_is_directory=True)
        yield alias


@contextmanager
def _unlogged() -> Iterator[None]:
    """Orbax logs a page about each error that it goes on to raise."""
    logger, nothing = logging.getLogger("absl"), logging.Filter("nothing")
    logger.addFilter(nothing)
    try:
        yield
    finally:
        logger.removeFilter(nothing)

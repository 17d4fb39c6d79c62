"""Run a request into its folder, picking up whatever an earlier attempt has left."""

import os
import secrets
import tempfile
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import jax

from stable_priors._util.memo import remembering
from stable_priors._util.text import shortened
from stable_priors.hosts import ask_first_host, is_first_host
from stable_priors.pipeline.request import Request, digest
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.run import run_pipeline
from stable_priors.runs.destination import is_occupied, require_local, require_room
from stable_priors.runs.folder import RECORD, load, require_intact, save, stored_request
from stable_priors.runs.publishing import finish, workspace
from stable_priors.runs.record import environment
from stable_priors.runs.stages import stored_stage


def run_into(folder: Path, request: Request) -> Result:
    """Return the run that `folder` holds if it is this very one, or else make it and write it there."""
    require_local(folder)
    # Hosts that found different files would wait for each other for ever, so they reuse nothing.
    key = request.key if jax.process_count() == 1 else None
    if ask_first_host(lambda: is_occupied(folder)):
        return _finished_run(folder, key)
    ask_first_host(lambda: require_room(folder))
    # Other libraries or devices round differently, so their stages are not mixed in.
    stages = workspace(folder) / digest([key, environment()])[:32]
    with remembering(partial(stored_stage, stages)) if key else nullcontext():
        result = run_pipeline(request)
    try:
        if is_first_host():
            save(result, folder, request.key)
    except Exception as error:  # of any kind, since Orbax has its own
        with suppress(ValueError, OSError):
            return _finished_run(folder, key)  # another process has finished the same run first
        if not (elsewhere := _save_elsewhere(result, folder, request.key)):
            raise
        reason = "another run has taken it" if os.path.isfile(folder / RECORD) else shortened(str(error), 200)
        raise OSError(
            f"cannot save in {str(folder)!r} ({reason}); this run is in {str(elsewhere)!r}"
        ) from error
    return result


def _finished_run(folder: Path, key: str | None) -> Result:
    if is_first_host():
        finish(folder, RECORD)
    if key is None or stored_request(folder) != key:
        raise ValueError(f"{str(folder)!r} already holds a different run or other files; choose another")
    require_intact(folder)
    return load(folder)


def _save_elsewhere(result: Result, folder: Path, key: str | None) -> Path | None:
    """Keep a finished run beside the folder that it was meant for, or else among the temporary files."""
    folder = folder.resolve()
    name = f"{folder.name[:32]}-{secrets.token_hex(4)}"
    for parent in (folder.parent, Path(tempfile.gettempdir())):
        with suppress(Exception):
            save(result, parent / name, key)
            return parent / name
    return None

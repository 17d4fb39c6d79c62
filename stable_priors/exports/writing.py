"""`export`: weights, a program and its loader, and the certificate that names their hashes."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from stable_priors._runtime.meshes import off_mesh
from stable_priors.exports.checking import checked
from stable_priors.exports.interface import interface_of
from stable_priors.exports.program import program_of
from stable_priors.exports.standalone import CERTIFICATE, INTERFACE, PROGRAM, WEIGHTS, Predictor, sha256
from stable_priors.pipeline.result import Result
from stable_priors.runs.destination import is_occupied, require_local, require_room
from stable_priors.runs.opening import open_run
from stable_priors.runs.publishing import whole_folder
from stable_priors.runs.record import Record, environment, record_of

FORMAT = "export-1"
_LOADER = "certified_predictor"
# The modules of `data` that read a table's cells, and the only others of ours that they import.
_TABLE_READER = ("cells", "columns", "encoding", "limits", "plain", "table")
_UTILITIES = {name: f"_util/{name}" for name in ("refusals", "room", "threads")}


@off_mesh
def export(
    run: Result | str | Path,
    out: str | Path,
    model: Any = None,
    *,
    params: Any = None,
    initial: Any = None,
    x: Any = None,
) -> Record:
    """Write a predictor that draws no weights as a folder that runs without this package.

    The folder appears whole or not at all, once its program has been checked against `Result.predict`.

    Args:
        run: A result, or the folder of a run, which must be as it was saved.
        out: The folder to write, which must be new or empty.
        model: For a run's folder, a model of your own, as `load` takes it.
        params: Its weights, if you gave any.
        initial: Its initial weights, if you gave any.
        x: Raw inputs to check the program on, beside made-up ones.

    Returns:
        The certificate that was written.
    """
    if isinstance(run, Result) and any(part is not None for part in (model, params, initial)):
        raise ValueError(
            "model, params and initial would be ignored, as a result has its own; leave them out"
        )
    require_local(out)
    if is_occupied(Path(out)):
        raise ValueError(f"{str(out)!r} already holds files; choose another folder")
    result = run if isinstance(run, Result) else open_run(run, model, params=params, initial=initial)
    interface = interface_of(result)
    program, weights = program_of(result, interface)
    if result.format == 1:
        raise ValueError(
            "a run of format 1 has no hash of its record; repeat it with `run --config` to export"
        )
    contents = {
        WEIGHTS: save(weights),
        PROGRAM: bytes(program.serialize()),
        INTERFACE: _json(interface),
        **_loader(reads_tables=bool(interface["columns"])),
    }
    require_room(Path(out))
    with whole_folder(Path(out), last=CERTIFICATE) as draft:
        (draft / _LOADER).mkdir()
        for name, content in contents.items():
            (draft / name).write_bytes(content)
        certificate = _certificate(result) | {"files": {name: sha256(draft / name) for name in contents}}
        (draft / CERTIFICATE).write_bytes(_json(certificate))
        check = checked(Predictor(draft), result, x)
        certificate["export"] = {"lowered_for": list(program.platforms), "check": check, **environment()}
        (draft / CERTIFICATE).write_bytes(_json(certificate))
    return json.loads(_json(certificate))


def _certificate(result: Result) -> Record:
    """The run's record. Its settings move under `run`, so that nothing counts the folder as one more run."""
    record = record_of(result)
    run = {key: record.pop(key) for key in ("format", "config", "seconds")}
    return {"format": FORMAT, **record, "run": run}


def _loader(reads_tables: bool) -> dict[str, bytes]:
    """Copy this package's own readers, so that a cell is read, or refused, exactly as `predict` does."""
    modules = {name: f"data/{name}" for name in ("arranging", *(_TABLE_READER if reads_tables else ()))}
    modules |= _UTILITIES if reads_tables else {}
    return {
        f"{_LOADER}/{name}.py": files("stable_priors")
        .joinpath(f"{source}.py")
        .read_bytes()
        .replace(b"from stable_priors.data.", b"from .")
        .replace(b"from stable_priors._util.", b"from .")
        for name, source in ({"__init__": "exports/standalone"} | modules).items()
    }


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()

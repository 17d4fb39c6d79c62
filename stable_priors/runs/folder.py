"""A run folder: certificate.json, config.toml, the feature map, and Orbax checkpoints of the weights."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import tomli_w
from pydantic import TypeAdapter

from stable_priors._runtime.meshes import off_mesh
from stable_priors._util.optional import known
from stable_priors.bounds.table import radius_of
from stable_priors.data.arrays import read_npy, read_npz
from stable_priors.data.features import FeatureMap
from stable_priors.distributions.table import FAMILIES, StoredFamily
from stable_priors.models.adapter import Adapter
from stable_priors.pipeline.facts import DataFacts
from stable_priors.pipeline.request import digest
from stable_priors.pipeline.result import Choice, Result
from stable_priors.pipeline.user_code import UserCode
from stable_priors.priors.grounds import Grounds, Released, Stable, Unseen
from stable_priors.priors.prior import Prior
from stable_priors.runs.certificates import Record, certificate_of
from stable_priors.runs.checkpoints import read_checkpoint, write_checkpoints
from stable_priors.runs.destination import require_local
from stable_priors.runs.migration import FORMATS, upgraded
from stable_priors.runs.publishing import whole_folder
from stable_priors.runs.record import environment, record_of
from stable_priors.settings.config import Config, as_tables
from stable_priors.settings.parsing import parse

RECORD = "certificate.json"
CONFIG = "config.toml"
_HISTORY, _STEPS, _RELEASES = "history.csv", "trajectory.csv", "releases.npy"
_TOUCHED = "rows.npy"
_SEAL = "record_sha256"
_HASHED = (
    CONFIG,
    "features.npz",
    "distances.npy",
    _HISTORY,
    _STEPS,
    _RELEASES,
    _TOUCHED,
    "prior/**/*",
    "posterior/**/*",
)


class DamagedRun(ValueError):
    """A run folder whose contents cannot be read as a run."""


def save(result: Result, folder: Path, request: str | None) -> None:
    """Write a draft of the run, read it back, and publish it in `folder`. Nothing is overwritten.

    `request` identifies the call, so that the same one can reuse the folder.
    """
    require_local(folder)
    with whole_folder(folder, last=RECORD) as draft:
        (draft / CONFIG).write_text(tomli_w.dumps(as_tables(result.config)), encoding="utf-8")
        np.savez(draft / "features.npz", allow_pickle=False, **result.features.arrays)
        if result.distances is not None:
            np.save(draft / "distances.npy", result.distances)
        if result.touched is not None:
            np.save(draft / _TOUCHED, result.touched)
        if len(result.history):
            result.history.to_csv(draft / _HISTORY, index=False)
        if result.trajectory is not None:
            result.trajectory.to_csv(draft / _STEPS, index=False)
            np.save(draft / _RELEASES, known(result.releases))
        write_checkpoints(draft, _checkpoints(result))
        record = record_of(result) | environment() | {"request": request, "files": file_hashes(draft)}
        record[_SEAL] = _seal(json.loads(json.dumps(record)))
        (draft / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        if _essence(read_result(draft)) != _essence(result):
            raise DamagedRun("the run does not read back as it was written")
    require_intact(folder)


def require_intact(folder: Path) -> None:
    """Refuse a folder that has changed since it was saved. Hashes that were forged too need `verify`."""
    read_record(folder)
    record = json.loads((folder / RECORD).read_text(encoding="utf-8"))  # as it was sealed, with no upgrade
    is_sealed = _SEAL in record or record["format"] != 1  # format 1 hashed only its files
    if is_sealed and record.get(_SEAL) != _seal(record):
        changed = {RECORD}
    else:
        changed = {name for name, _ in record["files"].items() ^ file_hashes(folder).items()}
    if changed:
        raise DamagedRun(
            f"the run in {str(folder)!r} is damaged or edited: {min(changed)} is not as it was saved; "
            "delete the folder or choose another"
        )


def _seal(record: Record) -> str:
    return digest({key: value for key, value in record.items() if key != _SEAL})


def _checkpoints(result: Result) -> dict[str, Any]:
    prior = {"initial": result.initial, "centres": result.prior.centres}
    prior |= {} if result.prior.widths is None else {"widths": result.prior.widths}
    return jax.device_get({"prior": prior, "posterior": result.posterior.arrays()})


def _essence(result: Result) -> tuple[float, Any]:
    """The bound, and the bytes of the weights that it is about."""
    weights = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32).tobytes(), _checkpoints(result))
    return result.certificate.bound, weights


@off_mesh
def load(
    folder: str | Path, model: Any = None, *, params: Any = None, initial: Any = None, posterior: Any = None
) -> Result:
    """Read a run back, ready to predict. This trusts the folder: `verify` is what checks it.

    A run folder holds no code and no frozen weights, so pass these as they were passed to `certify`.

    Args:
        folder: The run's folder.
        model: A model of your own.
        params: Its weights, if you gave any.
        initial: Its initial weights, if you gave any.
        posterior: A `PosteriorFamily` of your own.
    """
    code = UserCode.of(model, params=params, initial=initial, posterior=posterior)
    result = with_family(read_result(Path(folder)), code)
    config, data = result.config, result.data
    if "model" in code.missing(config) or (config.model.weights and not UserCode(code.model)):
        return result
    adapter = data.adapter(config.model, code.model, config.seed)
    check_same_model(adapter, result)
    return replace(result, adapter=adapter)


def with_family(result: Result, code: UserCode) -> Result:
    """Hand a stored posterior to the user's own family, if it has one and that was given."""
    if not (code.posterior and result.config.posterior.family):
        return result
    member: Any = result.posterior
    return replace(result, posterior=member.in_family(code.posterior, result.initial))


def check_same_model(adapter: Adapter, result: Result) -> None:
    """Refuse a model that the stored weights do not fit, or whose frozen weights are not those certified."""
    if jax.tree.map(np.shape, adapter.task.initial) != jax.tree.map(np.shape, result.initial):
        raise ValueError(
            "this is not the model that the run certified: its weights have other names or shapes"
        )
    if adapter.fingerprint != result.fingerprint:
        raise ValueError("this is not the model that the run certified: its frozen weights differ")


def read_result(folder: Path) -> Result:
    """Read everything that the folder holds. Nothing that it names is imported."""
    record = read_record(folder)
    with _reading(folder):
        config, described = parse(Config, record["config"]), record["prior"]
        weights, fitted = read_checkpoint(folder / "prior"), read_checkpoint(folder / "posterior")
        name, sizes = described["family"], tuple(described.get("fold_sizes", [record["m"]]))
        family = FAMILIES.get(name) or StoredFamily(name, described["is_plain"])
        path = folder.absolute() / _HISTORY
        parts: dict[str, Any] = {"history": pd.read_csv(path)} if path.exists() else {}
        grounds: Grounds = Unseen(sizes)
        if "radius" in described:
            grounds = Stable(sizes, described["sensitivity"], radius_of(described["radius"]))
        if "leak" in record:
            rule = record["rule"].get("earned", record["rule"])
            grounds = Released(sizes, float(rule["leak"]), rule["folds"], mixed=rule["mixed"])
            if not config.prior.fit or (folder / _STEPS).exists():  # a user's recipe may have none
                # As text, since pandas' own parser may change a float's last digit.
                steps = pd.read_csv(folder.absolute() / _STEPS, dtype=str).astype(float)
                parts |= {"trajectory": steps.astype({"step": int}), "releases": read_npy(folder / _RELEASES)}
        numbers = described["sigma"], grounds, described["candidates"], family, weights.get("widths")
        facts = TypeAdapter(DataFacts).validate_python(record["data"])
        return Result(
            config=config,
            certificate=certificate_of(record),
            theorems={
                f"theorem{n}": certificate_of(one) for n, one in record["theorems"].items() if "rule" in one
            },
            prior=Prior(weights["centres"], *numbers, is_for_theorem=bool(config.tune_for)),
            choice=Choice(
                **{one.name: described[one.name] for one in fields(Choice) if one.name in described}
            ),
            posterior=family.restored(fitted),
            distances=read_npy(folder / "distances.npy") if "measured_sensitivity" in described else None,
            test_risk=record["test_risk"],
            initial=weights["initial"],
            adapter=None,
            features=FeatureMap(config.features, read_npz(folder / "features.npz"), facts.form),
            data=facts,
            fingerprint=record["frozen_weights_sha256"],
            seconds=record["seconds"],
            touched=read_npy(folder / _TOUCHED) if _TOUCHED in record["files"] else None,
            format=record["format"],
            **parts,
        )


def read_record(folder: Path) -> Record:
    require_local(folder)
    if not (folder / RECORD).is_file():
        raise ValueError(f"{str(folder)!r} is not a run folder: it has no {RECORD}")
    with _reading(folder):
        _require_plain_files(folder)
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        found = record["format"]
        if found in FORMATS:
            return upgraded(record)
    raise ValueError(
        f"{str(folder)!r} has format {found!r}, and this version reads formats up to {FORMATS[-1]}"
    )


def _require_plain_files(folder: Path) -> None:
    """A link may lead anywhere, and reading a pipe or a device might never end."""
    for name in (RECORD, "prior", "posterior", *_HASHED):
        for path in folder.glob(name):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise ValueError(f"{path.name!r} is a link, or is not a regular file")


def stored_request(folder: Path) -> str | None:
    return read_record(folder).get("request") if (folder / RECORD).exists() else None


def file_hashes(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each of the run's own files but the record."""
    paths = sorted(path for name in _HASHED for path in folder.glob(name) if path.is_file())
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths
    }


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the readers of JSON, zip and Orbax files each raise their own kinds
        raise DamagedRun(f"the run in {str(folder)!r} is damaged: {type(error).__name__}: {error}") from error

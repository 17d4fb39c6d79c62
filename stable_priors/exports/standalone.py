"""Run a predictor that Stable Priors exported, where that package is not installed.

    labels = Predictor("FOLDER").predict(x)

It needs jax, flatbuffers and safetensors. A table also needs pandas, pyarrow, pydantic, psutil and joblib.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from stable_priors.data.arranging import arranged, single_rows

CERTIFICATE, INTERFACE = "certificate.json", "interface.json"
PROGRAM, WEIGHTS = "program.jaxexport", "weights.safetensors"

_BATCH = 256  # rows in one call of the program


class Predictor:
    """An exported predictor, whose files match the hashes in its certificate."""

    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.certificate = json.loads((folder / CERTIFICATE).read_text(encoding="utf-8"))
        for name, expected in self.certificate["files"].items():
            if sha256(folder / name) != expected:
                raise ValueError(f"{name} is not the file that the certificate names")
        self.interface = json.loads((folder / INTERFACE).read_text(encoding="utf-8"))
        self.weights = jax.device_put(load_file(folder / WEIGHTS))
        self.program = jax.export.deserialize(bytearray((folder / PROGRAM).read_bytes()))
        self._call = jax.jit(self.program.call)

    def predict(self, x: Any) -> NDArray[Any]:
        """Return labels for raw inputs, or targets in their own units, or what a user's own loss takes."""
        return self.answers(**self.run(x))

    def answers(self, outputs: NDArray[Any], predictions: Any = None) -> NDArray[Any]:
        """Turn class indices into labels. Targets get their units in float64, which holds a far origin."""
        if scaling := self.interface["scaling"]:
            return scaling["origin"] + scaling["unit"] * outputs[:, 0].astype(np.float64)
        return np.array(classes)[predictions] if (classes := self.interface["classes"]) else predictions

    def run(self, x: Any) -> dict[str, NDArray[Any]]:
        """Return the program's `outputs` and any `predictions` for raw inputs, a batch at a time."""
        inputs = self.inputs(x)
        counts = {len(leaf) for leaf in jax.tree.leaves(inputs)}
        if len(counts) > 1 or not (total := min(counts)):
            raise ValueError(f"x needs one row for each example in every array, and has {sorted(counts)}")
        size = min(1 << (total - 1).bit_length(), _BATCH)  # a power of two, since each size is compiled

        def batch(start: int) -> Any:
            rows = np.minimum(np.arange(start, start + size), total - 1)  # the last row pads the last batch
            return jax.device_get(self._call(self.weights, jax.tree.map(lambda leaf: leaf[rows], inputs)))

        return jax.tree.map(lambda *parts: np.concatenate(parts)[:total], *map(batch, range(0, total, size)))

    def inputs(self, x: Any) -> Any:
        """Do what an XLA program cannot: read a table's cells, and centre in float64."""
        interface = self.interface
        if interface["columns"]:
            x = _encoded(x, interface["columns"], interface["encoding"])
        arrays = {one["name"]: _array(x, **one) for one in interface["arrays"]}
        if centring := interface["centring"]:
            rows = arranged(arrays.popitem()[1], centring["channels_first"], centring["divisor"])
            return {"centred": single_rows(rows, centring)}
        arrays = {one["name"]: arrays[one["name"]].astype(one["dtype"]) for one in interface["arrays"]}
        return arrays["x"] if interface["is_bare"] else arrays


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _encoded(x: Any, columns: list[dict[str, Any]], encoding: str | None) -> NDArray[Any]:
    """A frame's columns are found by name, and an array's by position."""
    import pandas as pd

    from stable_priors.data.columns import ColumnFormat
    from stable_priors.data.encoding import Encoding, as_rows
    from stable_priors.data.table import Table, as_frame

    formats = [ColumnFormat(**column) for column in columns]
    if not isinstance(x := as_frame(x), pd.DataFrame):
        x = pd.DataFrame(x, columns=[one.name for one in formats])
    return as_rows(Table.like(formats, x), Encoding.from_array(np.array(encoding)) if encoding else None)


def _array(x: Any, name: str, path: list[str | int], shape: list[int], dtype: str) -> NDArray[Any]:
    """Find one of the program's arrays in x, and refuse values that its type would change."""
    try:
        for key in path:
            x = (x._asdict() if hasattr(x, "_asdict") else x)[key]
    except (LookupError, TypeError):
        raise ValueError(f"x has no array {name!r}") from None
    array = np.asarray(x.toarray() if hasattr(x, "toarray") else x)
    if array.dtype.kind in "OUS" or array.ndim == 0 or list(array.shape[1:]) != shape:
        raise ValueError(
            f"{name} needs numbers in rows of shape {tuple(shape)}, got {array.dtype}{array.shape}"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        cast = array.astype(dtype, copy=False)
    if not (np.isfinite(cast) if dtype == "float32" else cast == array).all():
        raise ValueError(f"{name} has a value that is NaN or infinite, or that {dtype} cannot hold")
    return array

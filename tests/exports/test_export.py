"""An export gives the certified labels where this package cannot be imported."""

import hashlib
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file

import stable_priors as sp
from stable_priors.cli import main
from stable_priors.exports import program
from stable_priors.exports.standalone import Predictor
from stable_priors.runs.siblings import siblings
from tests.exports.fixed import NEW, TABLE, X, Y, fixed, pretrained, table

STORED = Path(__file__).parents[1] / "fixtures" / "format-1" / "runs"
ELSEWHERE = """
import pickle, sys
sys.modules.update(stable_priors=None, flax=None)  # so that importing them fails
sys.path.append(sys.argv[1])
from certified_predictor import Predictor
cases = pickle.load(sys.stdin.buffer)
pickle.dump([Predictor(folder).predict(x) for folder, x in cases], sys.stdout.buffer)
"""


def pictures(rows, seed):
    """Bytes, with their one channel first. The class says which way the stripes run."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    stripes = np.where(y[:, None, None], np.arange(8)[None, :, None] % 2, np.arange(8)[None, None] % 2)
    return (random.integers(150, size=(rows, 8, 8)) + 100 * stripes).astype(np.uint8)[:, None], y


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds `run`, which is on a table, and that run's `export`."""
    folder = tmp_path_factory.mktemp("exported")
    fixed("linear", *table(), TABLE, out=folder / "run")
    assert main(["export", str(folder / "run"), "--out", str(folder / "export")]) == 0
    return folder


def test_it_gives_the_certified_labels_without_this_package(folder, tmp_path):
    settings = {"features.kernel": 4, "features.deskew": True, "features.angles": 2, "features.divisor": 255}
    scattering, on_table = fixed("linear", *pictures(300, 0), settings), sp.load(folder / "run")
    assert {"origin", "table"} <= set(on_table.features.arrays)
    sp.export(scattering, tmp_path / "scattering")
    sp.export(pretrained(), tmp_path / "pretrained")
    cases = {
        folder / "export": (on_table, table(seed=1)[0].iloc[:, ::-1]),
        tmp_path / "scattering": (scattering, pictures(50, 1)[0]),
        tmp_path / "pretrained": (pretrained(), NEW),
    }
    answer = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, folder / "export"],
        input=pickle.dumps([(path, x) for path, (_, x) in cases.items()]),
        stdout=subprocess.PIPE,
        cwd=tmp_path,
        check=True,
    )
    for labels, (result, x) in zip(pickle.loads(answer.stdout), cases.values(), strict=True):
        assert len(set(labels)) > 1
        np.testing.assert_array_equal(labels, result.predict(x))

    # With no loader at all, and on any number of rows.
    bare = jax.export.deserialize(bytearray((tmp_path / "pretrained/program.jaxexport").read_bytes()))
    weights = load_file(tmp_path / "pretrained/weights.safetensors")
    for rows in (1, 7):
        np.testing.assert_array_equal(bare.call(weights, NEW[:rows])["predictions"], labels[:rows])
    np.testing.assert_array_equal(weights["body/kernel"], pretrained().params["body"]["kernel"][...])

    lowered = Predictor(tmp_path / "scattering").program
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", lowered.mlir_module())
    assert products and all("[HIGHEST, HIGHEST]" in product for product in products)
    assert lowered.platforms == ("cpu", "cuda", "tpu")
    assert os.fsencode(Path(sp.__file__).parent) not in lowered.mlir_module_serialized


def test_nested_inputs_and_real_outputs(tmp_path):
    def apply(params, x):
        return x.sizes @ params["kernel"] + params["towns"][x.ids["town"]]

    x = namedtuple("Row", "sizes ids")(X, {"town": Y, "street": Y[::-1]})
    params = {"kernel": jnp.zeros(6), "towns": jnp.zeros(3)}
    given = {"params": params, "weights": "independent", "loss": lambda o, y: jnp.tanh(o[0] - y) ** 2}
    result = fixed(apply, x, X[:, 0] + Y, **given)
    sp.export(result, tmp_path, x=x)
    np.testing.assert_allclose(Predictor(tmp_path).predict(x), result.predict(x), atol=1e-5)
    with pytest.raises(ValueError, match="int32 cannot hold"):
        Predictor(tmp_path).predict(x._replace(ids=x.ids | {"town": Y + 0.5}))


def test_the_certificate_is_the_runs_and_names_every_file(folder, tmp_path):
    record, exported = (
        json.loads((folder / name / "certificate.json").read_text()) for name in ("run", "export")
    )
    for key in ("bound", "grade", "assumptions", "delta", "ledger", "rule", "m", "predictor", "data"):
        assert exported[key] == record[key]
    paths = [path for path in (folder / "export").rglob("*.*") if path.suffix != ".pyc"]
    hashes = {
        p.relative_to(folder / "export").as_posix(): hashlib.sha256(p.read_bytes()).hexdigest() for p in paths
    }
    assert exported["files"] | {"certificate.json": hashes["certificate.json"]} == hashes
    assert siblings(folder / "run") is None
    copy = shutil.copytree(folder / "export", tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes((copy / "weights.safetensors").read_bytes()[:-1] + b"\1")
    with pytest.raises(ValueError, match=r"weights\.safetensors is not"):
        Predictor(copy)


def test_a_table_is_refused_as_predict_refuses_it(folder):
    predictor, (frame, _) = Predictor(folder / "export"), table(5)
    with pytest.raises(ValueError, match="is a word in a column of numbers"):
        predictor.predict(frame.assign(size="big"))
    with pytest.raises(ValueError, match="pytree"):  # the program itself takes no raw rows
        predictor.program.call(predictor.weights, predictor.inputs(frame)["centred"])


@pytest.mark.parametrize("fault", ["features", "labels"])
def test_a_program_that_is_not_the_certified_predictor_is_never_published(
    fault, folder, tmp_path, monkeypatch
):
    if fault == "features":
        monkeypatch.setattr(program, "_features", lambda result, _, x: x["centred"])
    else:
        monkeypatch.setattr(program, "_predictions", lambda result, _, outputs: outputs.argmin(-1))
    with pytest.raises(ValueError, match="does not reproduce"):
        sp.export(folder / "run", tmp_path / "out")
    assert os.listdir(tmp_path) == []


def test_refusals(folder, tmp_path):
    with pytest.raises(ValueError, match="already holds files"):
        sp.export(folder / "run", folder / "export")
    random = sp.load(STORED / "cross-fit")
    for take in (lambda: random.params, lambda: sp.export(random, tmp_path / "out")):
        with pytest.raises(ValueError, match="predictor="):
            take()
    with pytest.raises(ValueError, match="format 1"):
        sp.export(STORED / "compression", tmp_path / "out")
    record = shutil.copytree(folder / "run", tmp_path / "edited") / "certificate.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"empirical_risk": 0.0}))
    with pytest.raises(ValueError, match="damaged or edited"):
        sp.export(tmp_path / "edited", tmp_path / "out")
    assert os.listdir(tmp_path) == ["edited"]

"""`stable-priors predict` labels each kind of file as `Result.predict` labels its rows."""

import csv
import os
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image

import stable_priors as sp
from stable_priors.cli import main
from stable_priors.data.columns import ColumnFormat
from stable_priors.data.unlabelled import Reader
from stable_priors.runs.opening import new_rows
from stable_priors.runs.publishing import new_file
from stable_priors.settings.config import configure
from stable_priors.settings.tables import DataSettings
from tests.exports.fixed import NEW, TABLE, fixed, table

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = FIXTURES / "format-1" / "runs"
FRAME, _ = table(30, seed=1)
MATRIX = np.arange(12.0).reshape(4, 3) % 5


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predicted") / "run"
    return folder, fixed("linear", *table(), TABLE, out=folder).predict(FRAME)


def predict(folder, data, *flags, out="out.csv"):
    if main(["predict", str(folder), "--data", str(data), "--out", out, *flags]):
        assert not [name for name in os.listdir() if out in name]
        return None
    with open(out, encoding="utf-8-sig", newline="") as file:
        return pd.DataFrame(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("plain.csv", lambda path: FRAME.to_csv(path, index=False)),
        (
            "labelled.tsv",
            lambda path: FRAME.assign(y="").iloc[:, ::-1].to_csv(path, sep="\t", encoding="utf-16"),
        ),
        ("book.xlsx", lambda path: FRAME.to_excel(path, index=False, startrow=2)),
        ("table.parquet", FRAME.to_parquet),
    ],
)
def test_a_table_is_labelled_and_its_text_stays_text(name, write, run):
    write(name)
    found = predict(run[0], name, "--keep", "ID")
    assert len(set(run[1])) == 3
    assert found.prediction.tolist() == ["'=1+1" if label == "=1+1" else label for label in run[1]]
    assert found.id.tolist() == FRAME.id.tolist()
    assert '"007"' in Path("out.csv").read_text(encoding="utf-8")


def test_another_decimal_mark_is_never_guessed(run, capsys):
    german = FRAME.assign(size="1,250", time=FRAME.time.str.replace(".", ","), price="$1000")
    german.assign(time="1700000000").to_csv("unclear.csv", sep=";", index=False)
    assert predict(run[0], "unclear.csv") is None
    assert "line 2, column 'size' (and 29 more): '1,250' can be read in two ways" in capsys.readouterr().err
    german.to_csv("german.csv", sep=";", index=False)
    expected = sp.load(run[0]).predict(FRAME.assign(size="1.25", price="$1000"))
    found = predict(run[0], "german.csv", "--set", "data.decimal=,")
    assert found.prediction.str.lstrip("'").tolist() == expected.tolist()
    assert found.line.tolist() == [str(line) for line in range(2, 32)]


def test_refusals_write_nothing(run, capsys):
    FRAME.drop(columns="size").to_csv("short.csv", index=False)
    assert predict(run[0], "short.csv") is None
    assert predict(run[0], "short.csv", "--set", "features.kind=none") is None
    assert predict(STORED / "own-model", FIXTURES / "blobs.npz") is None
    Path("mine.csv").write_text("mine")
    assert main(["predict", str(run[0]), "--data", "short.csv", "--out", "mine.csv"]) == 2
    assert Path("mine.csv").read_text() == "mine"
    causes = ["no column 'size'", "features.kind cannot be set", "--model", "already exists"]
    for cause, line in zip(causes, capsys.readouterr().err.splitlines(), strict=True):
        assert cause in line


@pytest.mark.parametrize(
    ("source", "divisor", "pixel", "message"),
    [("digits", None, np.uint8(255), r"lie in \[0, 1\]"), (None, 255, np.float32(1), "ran to 255")],
)
def test_pixels_on_the_wrong_scale_are_refused(source, divisor, pixel, message):
    result = sp.load(STORED / "digits")
    config = configure(result.config, {"data.source": source, "features.divisor": divisor})
    result = replace(result, config=config, features=replace(result.features, settings=config.features))
    np.save("new.npy", np.full((2, 8, 8), pixel))
    with pytest.raises(ValueError, match=message):
        new_rows(result, "new.npy")


def test_a_random_predictor_draws_afresh_with_a_users_own_model(monkeypatch):
    monkeypatch.syspath_prepend(STORED.parent)
    Path("served.py").write_text("from own_code import Network\nmodel = Network(1)\n")
    monkeypatch.syspath_prepend(".")
    np.save("new.npy", NEW)
    one, two = (
        predict(STORED / "own-loss", "new.npy", "--model", "served:model", out=f"{n}.csv") for n in "ab"
    )
    assert len(one) == len(NEW) and (one.prediction != two.prediction).all()


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_meanwhile_is_kept(has_links, monkeypatch):
    def no_links(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", no_links)
    with new_file(Path("a")) as file:
        file.write(b"whole")
        assert not Path("a").exists()
    with pytest.raises(FileExistsError), new_file(Path("b")):
        Path("b").write_text("theirs")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a": "whole", "b": "theirs"}


@pytest.mark.parametrize("at", [0, 1, 3])
def test_columns_with_no_names_are_matched_by_position(at):
    formats = tuple(ColumnFormat(str(n)) for n in range(4) if n != at)
    reader = Reader(DataSettings(label=str(at) if at < 3 else "-1"), formats, (3,))
    for matrix in (MATRIX, np.insert(MATRIX, at, 1, axis=1)):
        np.savetxt("rows.txt", matrix)
        x = reader.read("rows.txt").x
        np.testing.assert_array_equal(x[[one.name for one in formats]].astype(float), MATRIX)
        np.save("rows.npy", matrix)
        scipy.sparse.save_npz("rows.npz", scipy.sparse.csr_array(matrix))
        for name in ("rows.npy", "rows.npz"):
            np.testing.assert_array_equal(reader.read(name).x, MATRIX)
    np.savetxt("rows.txt", np.hstack([MATRIX, MATRIX[:, :2]]))
    with pytest.raises(ValueError, match="has 5 columns of inputs"):
        reader.read("rows.txt")


def test_a_lone_column():
    Path("lone.csv").write_text("size in cm\n1.5\n2\n")
    reader = Reader(DataSettings(label="y"), (ColumnFormat("size in cm"),), (1,))
    assert reader.read("lone.csv").x["size in cm"].tolist() == ["1.5", "2"]


def test_images_need_no_labels():
    pixels = np.arange(2 * 4 * 4, dtype=np.uint8).reshape(2, 4, 4)
    for name in ("flat/{}.png", "split/train/cat/{}.png", "split/test/{}.png"):
        Path(name).parent.mkdir(parents=True)
        for at, image in enumerate(pixels[::-1] if "test" in name else pixels):
            Image.fromarray(image).save(name.format(at))
    grey, coloured = (Reader(DataSettings(), None, shape) for shape in [(4, 4), (4, 4, 3)])
    np.testing.assert_array_equal(coloured.read("flat").x, np.stack([pixels] * 3, -1))
    assert grey.read("split").places.tolist() == ["train/cat/0.png", "train/cat/1.png"]
    np.testing.assert_array_equal(grey.read("split", test=True).x, pixels[::-1])
    Path("t10k-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, *pixels.shape) + pixels.tobytes())
    np.testing.assert_array_equal(grey.read(".", test=True).x, pixels / np.float32(255))

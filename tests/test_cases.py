"""Small files that stand for kinds of fault, through the command line. Each must give its right result."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stable_priors as sp
from stable_priors.cli import main
from stable_priors.data.datasets import load_dataset
from stable_priors.pipeline.problem import read_examples
from stable_priors.settings.config import configure
from tests.small import flags

CASES = Path(__file__).parent / "fixtures" / "cases"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a file with no --out. Return its loaded result, or the message of its refusal."""
    monkeypatch.chdir(tmp_path)

    def run(path, label="y", **settings):
        given = flags({name.replace("_", ".", 1): value for name, value in settings.items()})
        given += [f"--label={label}"] if label else []
        if main(["run", "--config", str(CASES / "tiny.toml"), "--data", str(CASES / path), *given]):
            return capsys.readouterr().err
        folder = re.search("Run folder: (.*)", capsys.readouterr().out)[1]
        assert sp.verify(folder).status == 0
        return sp.load(folder)

    return run


def read(name, label="y", **data):
    config = configure({"data": {"label": label, **data}})
    dataset = load_dataset(str(CASES / name), config.data)
    return read_examples(config, dataset.x, dataset.y)


@pytest.mark.parametrize(
    ("name", "label", "message"),
    [
        ("duplicates.csv", "y", '540 of the 600 rows repeat.*data.repeats to "real".*"copies"'),
        ("id_one_gap.csv", "y", r"Column 'id' only numbers the rows.*features.ignore = \[\"id\"\]"),
        ("time_ordered.csv", "y", "depend on each other, as in a time series.*data.independent"),
        ("one_comma_typo.csv", "y", "line 52, column 'w': '1,5'"),
        ("thousands_dots.tsv", "y", "'2.997' may be 2.997 or 2997.*data.decimal"),
        ("total_row.csv", "outcome", "line 50"),
        ("label_error_cell.csv", "y", "line 11.*#VALUE!"),
        ("genotype_case.csv", "y", "column 'g'.*data.letter_case"),
        ("percent_one_dash.csv", "y", "line 42, column 'p': '-'.*data.missing"),
        ("label_NA.csv", "y", r"line 4.*data.literal = \['NA'\]"),
    ],
)
def test_a_refusal_names_its_cause_and_the_answer(run, name, label, message):
    assert re.search(message, run(name, label))
    assert not Path("runs").exists() or not list(Path("runs").iterdir())


def test_a_bracket_in_the_name(run):
    assert run("data[1].csv", "outcome").data.classes == ["no", "yes"]


def test_copies_of_coin_flips_are_dropped(run):
    certificate = run("duplicates.csv", data_repeats="copies").certificate
    assert (certificate.rule.m, certificate.bound >= 0.5) == (60 - 20, True)
    assert "dropped-copies" in [premise.id for premise in certificate.premises]


@pytest.mark.parametrize(
    ("name", "answer", "premise"),
    [
        ("duplicates.csv", {"data_repeats": "real"}, "real-repeats"),
        ("id_one_gap.csv", {"features_ignore": "id"}, "ignored-columns"),
        ("time_ordered.csv", {"data_independent": True}, "independent-rows"),
    ],
)
def test_an_answer_becomes_a_premise(run, name, answer, premise):
    certificate = run(name, **answer).certificate
    assert premise in [one.id for one in certificate.premises if one.status == "stated"]
    assert name != "id_one_gap.csv" or certificate.bound >= 0.5


def test_a_table_with_no_header_keeps_every_row():
    examples, cells = read("no_header.csv", "4"), np.loadtxt(CASES / "no_header.csv", delimiter=",")
    np.testing.assert_array_equal(examples.x.numbers, cells[:, :4])
    np.testing.assert_array_equal(examples.y, cells[:, 4])


@pytest.mark.parametrize(
    ("name", "data", "classes"),
    [
        ("utf8_read_as_cp1252.csv", {}, {"other", "→"}),
        ("shift_jis.csv", {"encoding": "shift_jis"}, {"犬", "猫"}),
        ("label_NA.csv", {"literal": "NA"}, {"AS", "EU", "NA"}),
    ],
)
def test_labels_are_read_as_they_were_written(name, data, classes):
    assert set(read(name, **data).y) == classes


def test_an_answer_reads_the_cells_rightly():
    assert read("thousands_dots.tsv", decimal=",").x.numbers[:4, 0].tolist() == [2997, 2614, 2514, 841]
    assert set(read("genotype_case.csv", letter_case="matters").x.words[2]) == {"AA", "Aa", "aa"}
    shares = read("percent_one_dash.csv", missing="-").x.numbers[:, 2]
    assert (shares[:2].tolist(), np.isnan(shares).sum()) == ([0.1, 0.14], 1)


def test_a_named_index_is_a_column():
    table, stored = read("named_index.parquet").x, pd.read_parquet(CASES / "named_index.parquet")
    np.testing.assert_array_equal(table.numbers[:, table.names.index("a")], stored.index)


def test_stray_quotes_merge_no_rows(run):
    rng, odd = np.random.default_rng(0), {100: '"see you at noon', 140: 'the shelf is 12"'}
    junk = rng.integers(2, size=600)
    lines = [
        f"{['good', 'junk'][j]}\t{rng.integers(10, 50) + 60 * j}\t{odd.get(row, f'note {row}')}"
        for row, j in enumerate(junk)
    ]
    (path := Path("messages.tsv").absolute()).write_text("\n".join(["kind\tlength\tmessage", *lines, ""]))
    assert re.search("line 102 .*data.quotes = false", run(path, "kind"))
    assert run(path, "kind", data_quotes=False).certificate.rule.m == 570


@pytest.mark.parametrize("name", ["pay.data", "pay.csv", "pay.data.gz"])
def test_the_uci_layout(run, name):
    rng = np.random.default_rng(0)
    lines = [
        f"{rng.integers(20, 40) + 25 * high}, {rng.choice(['Farm', 'Shop', '?'])}, {['<=9K', '>9K'][high]}\n"
        for high in rng.integers(2, size=600)
    ]
    pack = gzip.compress if name.endswith(".gz") else bytes
    (path := Path(name).absolute()).write_bytes(pack("".join([*lines, "\n"]).encode()))
    result = run(path, "-1")
    assert (result.certificate.rule.m, result.certificate.bound < 0.3) == (570, True)


def pictures(rows, seed):
    rng, band = np.random.default_rng(seed), np.pad(np.full((2, 8), 180), ((3, 3), (0, 0)))
    y = rng.integers(2, size=rows)
    x = np.where(y[:, None, None], band.T, band) + rng.integers(60, size=(rows, 8, 8))
    return x.astype(np.uint8), y.astype(np.uint8)


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ("x_train y_train x_test y_test", (-1,)),
        ("train_images train_labels test_images test_labels", (-1, 1)),
    ],
)
def test_the_keys_of_public_image_sets(run, keys, labels):
    (x, y), (u, v), path = pictures(500, 0), pictures(100, 1), Path("images.npz").absolute()
    np.savez(path, **dict(zip(keys.split(), (x, y.reshape(labels), u, v.reshape(labels)), strict=True)))
    result = run(path, None)
    assert result.test_risk < result.certificate.bound < 0.3
    assert np.mean(result.predict(u) != v) < result.certificate.bound


def test_other_runs_on_the_same_data_are_priced(run, capsys):
    first = run("utf8_read_as_cp1252.csv")
    run("named_index.parquet")
    data = ["--data", str(CASES / "utf8_read_as_cp1252.csv"), "--label", "y", "--seed", "1"]
    assert main(["run", "--config", str(CASES / "tiny.toml"), *data, "--out", "runs/second"]) == 0
    said, second = " ".join(capsys.readouterr().out.split()), sp.load("runs/second")
    assert "useless (no better than the commonest class)" in said
    assert json.loads(Path("runs/second/certificate.json").read_text())["useless"]

    def at_half_delta(line):
        risk = sp.bounds.monte_carlo(line.risk.mean, line.risk.draws, 0.005 / 2)
        return sp.bounds.jackknife(risk, line.terms.kl, line.rule.m, 0.045 / 2, folds=2, leak=0)

    stated = float(re.search(r"holds 2 runs on these data.* and ([\d.]+) as the best", said)[1])
    assert stated == pytest.approx(min(at_half_delta(r.certificate) for r in (first, second)), abs=2e-4)

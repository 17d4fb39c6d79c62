import csv
import gzip
import io
import random
import zipfile

import numpy as np
import pandas as pd
import pytest

from stable_priors.data import delimited, format_1, plain
from stable_priors.data.columns import ColumnFormat
from stable_priors.data.datasets import load_dataset
from stable_priors.data.inference import infer_formats
from stable_priors.data.plain import TEXT
from stable_priors.data.records import read_records
from stable_priors.pipeline.problem import read_examples
from stable_priors.settings.config import configure
from stable_priors.settings.tables import DataSettings

CLEAN = """\
width,price,town,espèce
1.5,1234.5,Zürich,rosé
-2.125,20,"Paris, Texas",rouge
,3.25,Köln,rosé
0.5,7,,rouge
"""
SEMICOLONS = """\
width;price;town;espèce
1,5;1.234,5;Zürich;rosé
-2,125;20;Paris, Texas;rouge
;3,25;Köln;rosé
0,5;7;;rouge
"""
FRAME = pd.read_csv(io.StringIO(CLEAN))
X, Y = FRAME.iloc[:, :3], FRAME["espèce"]


def content_hash(x, y):
    return read_examples(configure(), x, y).sha256


@pytest.fixture
def load(tmp_path):
    def load(content, label="espèce", name="table.csv", **data):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        config = configure({"data": {"label": label, **data}})
        dataset = load_dataset(str(tmp_path / name), config.data)
        return read_examples(config, dataset.x, dataset.y)

    return load


SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 and tabs": FRAME.to_csv(sep="\t", index=False).encode("utf-16"),
    "Windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "title": "Espèce;;;\n;;;\n" + SEMICOLONS + ";;;\n\n",
    "typed": "Wines, 2024\n\n" + CLEAN.replace(",", ", ").replace("width", " WIDTH ").replace("esp", "Esp"),
    "row numbers": FRAME.to_csv(na_rep="NA"),
    "padded": CLEAN.replace("Köln", "Köln\0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "decomposed accent": CLEAN.replace("rosé", "rose\u0301", 1),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("-", "\u2212"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_saved_or_typed_table_is_the_one_that_pandas_reads_from_the_clean_file(load, content):
    dataset = load(content)
    np.testing.assert_array_equal(dataset.x.numbers[:, :2], X.iloc[:, :2])
    assert dataset.y.tolist() == Y.tolist()
    assert dataset.sha256 == content_hash(X, Y)


def test_parquet_is_the_same_table(load):
    dataset = load(FRAME.to_parquet(), name="table.parquet")
    assert dataset.sha256 == content_hash(X, Y) != content_hash(X.replace("Köln", "Bonn"), Y)
    with pytest.raises(ValueError, match="cannot read"):
        load(FRAME.to_parquet()[:-9], name="table.parquet")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["-1", str(2**60 + 1)], [-1, 2**60 + 1]),
        (["1.0", "2"], [1, 2]),
        (["a", "A"], ["a", "A"]),
        (["+", "-"], ["+", "-"]),
        (["+1", " 0"], [1, 0]),
        (["007", "12"], ["007", "12"]),
        (["007", "+1.0"], ["007", "+1.0"]),
        ([str(10**20), str(10**20 + 1)], [str(10**20), str(10**20 + 1)]),
    ],
)
def test_labels_are_any_integers_or_words(load, cells, labels):
    assert load("x,y\n1,{}\n2,{}\n".format(*cells), "y").y.tolist() == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;espèce\n7;u\n1,234;v\n", "line 3, column 'a': '1,234' may be 1.234 or 1234"),
        ("a;espèce\n7;u\n1.234;v\n", "line 3, column 'a': '1.234' may be"),
        ("a;espèce\n0,5;u\n0.5;u\n1.234;v\n", "line 4, column 'a': '1.234' may be"),
        (CLEAN.replace("Köln,rosé", "Köln,"), "line 4, column 'espèce': the label is missing"),
        (CLEAN.replace("Köln,rosé", "Köln,Rosé"), "line 4, column 'espèce': .* nearly 'rosé'"),
        (CLEAN.replace("3.25", "3,25"), "line 4 has 'rosé' in column 5"),
        (CLEAN.replace("price", "Width"), "two columns are named 'width'"),
        (CLEAN.replace("espèce", "espèces"), "the nearest is 'espèces'"),
        (CLEAN[:-9], "line 5 .* truncated"),
        (CLEAN[:-3], "line 5 .* truncated"),
        (CLEAN.replace("Köln,", 'Köln,"'), "line 4 opens a quotation"),
        (CLEAN.splitlines()[0], "rows below"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_is_refused_by_line_and_column(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_a_table_needs_its_label(load):
    with pytest.raises(ValueError, match=r"--label.*espèce"):
        load(CLEAN, None)


def test_a_workbook_and_a_gzipped_file_are_the_same_table(load):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        pd.DataFrame({"notes": ["made up"]}).to_excel(writer, sheet_name="about")
        FRAME.to_excel(writer, sheet_name="wines", startrow=2, startcol=1, index=False)
    assert load(book.getvalue(), name="table.xlsx").sha256 == content_hash(X, Y)
    assert load(gzip.compress(CLEAN.encode()), name="table.csv.gz").sha256 == content_hash(X, Y)
    with pytest.raises(ValueError, match=r"data\.sheet.*'about', 'wines'"):
        load(book.getvalue(), name="table.xlsx", sheet="Wines 2")
    with pytest.raises(ValueError, match="cannot read"):
        load(book.getvalue()[:-30], name="table.xlsx")


def table(*columns, separator="\t"):
    """A file with these columns and 30 rows. Each list of cells is followed by repeats of its last two."""
    filled = [(cells + cells[-2:] * 15)[:30] for cells in columns]
    rows = [[f"c{at}" for at in range(len(columns) - 1)] + ["y"], *zip(*filled, strict=True)]
    return "".join(separator.join(row) + "\n" for row in rows)


PETS = ["cat", "dog"]


@pytest.mark.parametrize(
    ("columns", "first_row"),
    [
        ([["1.250", "2.5", "3.75"], ["1.250", "2,5", "3,75"]], [1.25, 1250]),
        ([["1.234.567", "2.000", "3.000.000"], ["1,234", "2,5", "7,5"]], [1234567, 1.234]),
        ([["5.771", "2.125"]], [5.771]),
        ([["$1,200.50", "0", "$3.25", "-$7.75"], ["12 %", "7.5%", "8.5%"]], [1200.5, 0.12]),
        ([["1e3", "TRUE", "2"]], [1000]),
    ],
)
def test_each_column_has_its_own_format(load, columns, first_row):
    assert load(table(*columns, PETS), "y").x.numbers[0].tolist() == first_row


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([["1,5", "3", "4"], PETS], "line 2, column 'c0': '1,5' does not fit"),
        ([["1,5", "2,5", "5.771", "4.465"], PETS], r"line 2, column 'c0' \(and 1 more\): '1,5'"),
        ([["1.5", "841", "77", "950", "2.997", "2.614"], PETS], "'2.997' may be"),
        ([["10²", "3", "4"], PETS], "line 2, column 'c0': '10²' is a word"),
        ([["5 kg", "3", "4"], PETS], "line 2, column 'c0': '5 kg' alone has a unit"),
        ([["x", "3", "4"], ["1", "a", "b"], ["A", "a", "b"], PETS], "'c0'.*'c2'.*'c1'"),
        ([["3", "4"], ["dgo", *PETS]], "line 2.* slip for 'dog'"),
        ([["3", "4"], ["-", *PETS]], "line 2.* placeholder"),
        ([["3", "4"], ["99", "0", "1"]], "line 2.* far from"),
        ([["3", "4"], ["one", "0", "1"]], "line 2.* word among numbers"),
        ([["3", "4"], ["01", "0", "1"]], "line 2.* nearly '1'"),
        ([["3", "c0", "3", "4"], ["cat", "y", *PETS]], "line 3 repeats the header"),
    ],
)
def test_an_odd_cell_is_refused_and_never_believed(load, columns, message):
    with pytest.raises(ValueError, match=message):
        load(table(*columns), "y")


def test_a_rare_class_is_a_class(load):
    assert set(load(table(["3", "4"], ["parrot", *PETS]), "y").y) == {"parrot", *PETS}


def test_a_last_row_of_sums_needs_no_name_to_be_refused(load):
    with pytest.raises(ValueError, match="line 32 holds the sums"):
        load(table(["3", "4"], ["1", "2"], PETS) + "105\t45\tcat\n", "y")


def test_a_long_column_is_read_as_its_cells_are(load):
    cells = [*map(repr, np.random.default_rng(0).normal(size=500).tolist()), "NA", "1e-3", "-999"]
    content = "a,y\n" + "".join(f"{cell},{at % 2}\n" for at, cell in enumerate(cells))
    expected = [*map(float, cells[:500]), np.nan, 0.001, np.nan]
    np.testing.assert_array_equal(load(content, "y", missing=-999).x.numbers[:, 0], expected)
    with pytest.raises(ValueError, match="line 505, column 'a': '1,5'"):
        load(content + '"1,5",0\n', "y")


@pytest.mark.parametrize(
    ("header", "label"),
    [("", "-1"), ("", "2"), ("0\t1\t2\n", "2"), ("a\tb\ty\n", "-1"), ("400\t410\tkind\n", "2")],
)
@pytest.mark.parametrize("separator", ["\t", "   "])
def test_a_label_may_be_given_by_position(load, header, label, separator):
    body = table(["2", "4"], ["7", "2"], PETS).split("\n", 1)[1]
    dataset = load((header + body).replace("\t", separator), label, "table.data")
    assert (dataset.x.numbers.tolist(), dataset.y.tolist()) == ([[2, 7], [4, 2]] * 15, PETS * 15)


def test_a_label_that_is_a_value_makes_no_row_the_header(load):
    with pytest.raises(ValueError, match="no header"):
        load(table(["2", "4"], PETS).split("\n", 1)[1], "dog")


def test_a_quoted_cell_may_span_lines(load):
    content = table(['"two,\nlines"', "a", "b"], PETS, separator=",")
    assert load(content, "y").x.words[0][0] == "two, lines"


def rows(*lines):
    return "".join(f"{line}\n" for line in lines)


BODY = [f"{at % 7},{at % 5},{at % 3},{at % 2}" for at in range(40)]


@pytest.mark.parametrize(
    "content",
    [rows("1,2,3,4", *BODY), rows("1,2,0,rare", *(row + "x" for row in BODY)), rows("1,2,0,9", *BODY)],
)
def test_a_first_row_in_doubt_is_never_dropped(load, content):
    with pytest.raises(ValueError, match=r"line 1 may be a header.*data\.header"):
        load(content, "-1")
    assert len(load(content, "-1", header=True).y) == 40


@pytest.mark.parametrize("first", ["900,2,1,0", ",,,cat"])
def test_an_odd_first_row_with_a_usual_label_is_data(load, first):
    body = [f"{row[:-1]}{PETS[at % 2]}" for at, row in enumerate(BODY)] if "cat" in first else BODY
    assert len(load(rows(first, *body), "-1").y) == 41


def test_numbered_columns_above_fractions_are_a_header(load):
    frame = pd.DataFrame(np.c_[np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2])
    assert len(load(frame.to_csv(index=False), "-1").y) == 40


def test_codes_that_are_one_number_are_not_merged(load):
    content = table(["3", "4"], ["1.2", "1.1", "1.10"])
    with pytest.raises(ValueError, match=r"line 4.*'1\.1' and '1\.10'.*data\.literal"):
        load(content, "y")
    assert set(load(content, "y", literal="1.10").y) == {"1.1", "1.10", "1.2"}


@pytest.mark.parametrize(
    ("cells", "names"), [([30, 52, 41, 30] * 10, ("unnamed", "a")), ([*range(20)] * 2, ("a",))]
)
def test_an_unnamed_first_column_is_dropped_only_if_it_counts(load, cells, names):
    assert load(pd.DataFrame({"a": 0.5, "y": PETS * 20}, cells).to_csv(), "y").x.names == names


def test_a_formula_needs_its_value(load):
    FRAME.assign(price="=A2*2").to_excel(book := io.BytesIO(), index=False, engine="openpyxl")
    with pytest.raises(ValueError, match="cell B2 holds a formula"):
        load(book.getvalue(), name="table.xlsx")
    with zipfile.ZipFile(book) as source, zipfile.ZipFile(saved := io.BytesIO(), "w") as target:
        for name in source.namelist():  # as a spreadsheet stores a formula that gives empty text
            target.writestr(name, source.read(name).replace(b"><f>", b' t="str"><f>'))
    assert np.isnan(load(saved.getvalue(), name="table.xlsx").x.numbers[:, 1]).all()


@pytest.mark.parametrize("cells", [["5more", "2", "3"], ["6B", "1A", "2A", "3A", "4A", "5A"]])
def test_codes_that_look_like_amounts_are_pointed_to_their_setting(load, cells):
    with pytest.raises(ValueError, match=r"features\.categorical"):
        load(table(cells, PETS), "y")


def test_a_header_that_is_one_short_is_named(load):
    with pytest.raises(ValueError, match=r"one name short.*row\.names"):
        load(rows("a,b,y", *BODY), "y")


@pytest.mark.parametrize(("header", "label"), [("a b y\n", "y"), ("", "-1")])
def test_spaces_may_part_numbers_with_decimal_commas(load, header, label):
    assert load(header + "1,5 -0,25 0\n2,5 3 1\n" * 9, label).x.numbers[0].tolist() == [1.5, -0.25]


@pytest.mark.parametrize("cells", [["007", "7"], ["7", "007"]])
def test_a_code_is_never_merged_with_its_number(load, cells):
    content = table(["3", "4"], cells)
    with pytest.raises(ValueError, match=f"'{cells[1]}' is nearly '{cells[0]}'"):
        load(content, "y")
    assert load(content, "y", literal=cells[1]).y.tolist() == cells * 15


@pytest.mark.parametrize("cells", [["07", "7.0"], ["+7", "07"]])
def test_one_number_does_not_become_two_codes(load, cells):
    content = table(["3", "4"], cells)
    with pytest.raises(ValueError, match="are the same number"):
        load(content, "y")
    assert load(content, "y", literal=cells[1]).y.tolist() == cells * 15


def test_padded_labels_are_numbers_as_amounts_and_in_a_released_run(load, tmp_path):
    content = table(["3", "4"], ["007", "012"])
    for settings in ({"label_kind": "targets"}, {"threshold": 10}):
        assert load(content, "y", **settings).y.tolist() == [7, 12] * 15
    assert format_1.load(str(tmp_path / "table.csv"), DataSettings(label="y")).y.tolist() == [7, 12] * 15


@pytest.mark.parametrize("separator", ",§ ")
@pytest.mark.parametrize("quotes", [True, False])
def test_text_is_split_as_pythons_reader_splits_it(separator, quotes):
    parts, rng = ["a", "é", "\ufeff", " ", '"', '"', separator, separator, "\n"], random.Random(0)
    for _ in range(20):
        lines = io.StringIO("".join(rng.choices(parts, k=60))).readlines()
        if separator == " ":
            lines = [line.strip(" ") for line in lines]
        quoting = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)
        expected, spans, start = {}, {}, 1
        for row in reader:
            expected |= {start: row} if "".join(row).strip() else {}
            spans |= {start: lines[start - 1 : reader.line_num]} if "\n" in "".join(row) else {}
            start = reader.line_num + 1
        pieces = ["".join(lines[at : at + 3]).encode() for at in range(0, len(lines), 3)]
        found, found_spans = read_records(pieces, separator, quotes)
        assert {line: row.dropna().tolist() for line, row in found.iterrows()} == expected
        assert found_spans == spans


def test_a_file_is_judged_whole_though_it_is_read_in_pieces(load, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE", 2**15)
    content = "a,y\n" + "12.25,cat\n7,dog\n" * 10_000
    assert load((content + "1,café\n").encode("cp1252"), "y").y[-1] == "café"
    with pytest.raises(ValueError, match="line 20002 has 'x' in column 3"):
        load(content + "1,cat,x\n", "y")
    with pytest.raises(ValueError, match=r"line 3: field larger.*data\.quotes"):
        load(content.replace("7", '"7', 1), "y")


def test_long_columns_are_read_in_threads_as_short_ones_are(load, monkeypatch):
    monkeypatch.setattr(plain, "_LONG", 0)
    found = load(SEMICOLONS)
    in_threads = content_hash(found.x, found.y)
    with pytest.raises(ValueError, match=r"line 8, column 'a'.*Also, line 8, column 'c'"):
        load("a,b,c,y\n" + "1,2,3,p\n4,5,6,q\n" * 3 + "oops,5,1e99,p\n", "y")
    monkeypatch.undo()
    assert in_threads == content_hash(X, Y)


@pytest.mark.parametrize("missing", [(), ("-", "7"), ("1,1",)])
@pytest.mark.parametrize("cells", [["1,250", "-0,125", "+02,500"], ["3.250", "7,0", "1,1", "-", "2,5", "x"]])
def test_fractions_in_bulk_are_read_as_each_is(cells, missing):
    frames = [pd.DataFrame({"a": cells}, dtype=dtype) for dtype in (TEXT, object)]
    bulk, each = (list(infer_formats(frame, DataSettings(missing=missing or None), {})) for frame in frames)
    assert bulk == each
    for mark in ".,":
        format_ = ColumnFormat("a", decimal=mark, missing=missing)
        np.testing.assert_equal(*(tuple(format_.read(frame.a)) for frame in frames))

"""The shortcuts that long and wide tables take give what the plain way gives."""

import numpy as np
import pandas as pd
import pytest

from stable_priors.data.columns import ColumnFormat
from stable_priors.data.examples import Examples
from stable_priors.data.independence.copies import kinds_of
from stable_priors.data.independence.counting import counting_columns
from stable_priors.data.independence.view import View
from stable_priors.data.inference import infer_formats
from stable_priors.data.plain import TEXT
from stable_priors.data.table import Table
from stable_priors.settings.tables import DataSettings


def view(x):
    return View.of(Examples(x, np.zeros(len(x), int)))


@pytest.mark.parametrize(
    "cells",
    [["", "0,125", "-0,250e-03", None, "+1,250"], ["1,250e3", "2,500e3", "-"], ["5%", "1.5"], ["1.5", "5%"]],
)
def test_a_slice_of_fractions_is_read_as_each_cell_is(cells):
    frames = [pd.DataFrame({"a": ["9.9", *cells]}, dtype=dtype)[1:] for dtype in (TEXT, object)]
    bulk, each = (next(infer_formats(frame, DataSettings(), {})) for frame in frames)
    assert bulk == each
    np.testing.assert_equal(*(tuple(bulk.read(frame.a)) for frame in frames))


def test_categories_are_found_as_their_texts_are():
    frame = pd.DataFrame({"a": ["1", "-0", "2.5", "", "red", "1e30", "blue", "1.0", "inf"]})
    table, _ = Table.read(frame, [ColumnFormat("a", "category")])
    categories = ["red", "1", "nan", "1.0", "-0.0", "0.0", "inf", "green", "2.5"]
    expected = [categories.index(text) if text in categories else -1 for text in table.texts(0)]
    assert table.places(0, categories).tolist() == expected == [3, 5, 8, 2, 0, -1, -1, 3, 6]


def test_a_count_is_found_though_all_its_gaps_come_first():
    random = np.random.default_rng(0)
    x = random.normal(size=(12_000, 20))
    for at, gaps in ((3, 359), (18, 2000)):
        steps = np.full(len(x), 0.5)
        steps[1 : 2 * gaps : 2] += random.random(gaps) + 0.1
        x[:, at] = steps.cumsum()
    x[:, 19] = random.permutation(len(x)) / 4
    assert counting_columns(view(x)) == [3, 19]


def test_rows_are_of_one_kind_only_if_every_cell_is_equal():
    x = np.random.default_rng(0).choice([0.0, -0.0, 1.0, np.nan, -np.nan], (3000, 7))
    seen = {}
    assert kinds_of(view(x)).tolist() == [seen.setdefault(str(row + 0.0), len(seen)) for row in x]

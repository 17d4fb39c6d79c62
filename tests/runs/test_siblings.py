"""The warning about other runs on the same data reads only their records."""

import json
from pathlib import Path

import pytest

from stable_priors.report.siblings import cost_of_choosing
from stable_priors.runs.siblings import siblings

RECORD = Path(__file__).parents[1] / "fixtures" / "format-1" / "runs" / "stable" / "certificate.json"
ALLOWANCE = 2**25


def beside(folder, *searches):
    record = json.loads(RECORD.read_text(encoding="utf-8"))
    for at, searched in enumerate(searches):
        record["config"]["searched"] = record["monte_carlo_union"] = searched
        (folder / str(at)).mkdir()
        (folder / str(at) / RECORD.name).write_text(json.dumps(record), encoding="utf-8")
    return siblings(folder / "0")


@pytest.mark.parametrize("searches", [(1,), (2, 2), (3, 9, 3), (2 * ALLOWANCE, 2 * ALLOWANCE)])
def test_nothing_is_said_if_every_run_pays_for_them_all(tmp_path, searches):
    assert beside(tmp_path, *searches) is None


@pytest.mark.parametrize("searches", [(1, 1), (9, 1), (2, 2, 2)])
def test_a_choice_is_unpaid_if_any_run_pays_too_little(tmp_path, searches):
    assert beside(tmp_path, *searches).count == len(searches)


def test_the_allowance_for_the_defaults_pays_for_no_try_and_must_be_kept(tmp_path):
    assert f"their number times the {ALLOWANCE} " in cost_of_choosing(beside(tmp_path, ALLOWANCE, ALLOWANCE))

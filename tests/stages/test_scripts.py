import ast
import runpy
import sys
from pathlib import Path

import pytest

from tests.small import QUICK, replace_defaults

SCRIPTS = Path(__file__).parents[2] / "experiments/extending"


def follow(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(SCRIPTS / name), run_name="__main__")


@pytest.mark.parametrize("path", sorted(SCRIPTS.glob("*.py")), ids=lambda path: path.stem)
def test_a_script_is_short_and_uses_only_public_names(path):
    source = path.read_text()
    assert len(source.splitlines()) <= 60
    assert source.count("stable_priors") == source.count("import stable_priors as sp") == 1
    assert not [node for node in ast.walk(ast.parse(source)) if getattr(node, "attr", "").startswith("_")]


def test_the_stages_by_hand(monkeypatch, optimised):
    certificate = follow(monkeypatch, "by_hand.py")["certificate"]
    assert certificate.grade == "certified"
    assert certificate.bound < 0.5


def test_a_new_prior_and_bound(monkeypatch, tmp_path):
    replace_defaults(monkeypatch, QUICK)
    table = follow(monkeypatch, "prior_and_bound.py", tmp_path, 2)["table"]
    assert set(table.grade) == {"certified"}
    assert table.groupby("prior.kind").bound.nunique().to_dict() == {
        "decayed": 4,
        "cross-fit": 1,
        "hold-out": 1,
    }
    assert (tmp_path / "decay.png").exists()


def test_tensorboard(monkeypatch, tmp_path):
    replace_defaults(monkeypatch, QUICK)
    follow(monkeypatch, "tensorboard_log.py", tmp_path)
    (events,) = tmp_path.glob("events.out.*")
    assert events.read_bytes().count(b"empirical_risk") == 20

import json
import re

import pytest

from stable_priors.bounds.rules import MaxDivergence, Unseen
from stable_priors.checks import PARTS
from stable_priors.cli import main

COINS = ["check", "--only", "coins", "rates", "--repeats", "100"]


def test_a_pass_is_printed_and_written(tmp_path, capsys):
    assert main([*COINS, "--json", str(tmp_path / "check.json")]) == 0
    record = json.loads((tmp_path / "check.json").read_text())
    assert record["passed"]
    assert {finding["verdict"] for finding in record["findings"]["coins"]} == {"holds", "caught"}
    assert "0.5018" in capsys.readouterr().out


def test_a_broken_rule_exits_with_1(monkeypatch, capsys):
    def without_cross_term(self, terms, log_delta):
        return Unseen((self.m,)).complexity(terms, log_delta) + self.m * self.epsilon**2 / 8

    monkeypatch.setattr(MaxDivergence, "complexity", without_cross_term)
    assert main(COINS) == 1
    assert "violated" in capsys.readouterr().out


def test_a_folder_is_refused_as_the_file_before_any_check_runs(tmp_path, capsys):
    assert main([*COINS, "--json", str(tmp_path)]) == 2
    assert not capsys.readouterr().out


def test_the_help_names_every_part(capsys):
    with pytest.raises(SystemExit):
        main(["check", "--help"])
    assert set(PARTS) <= set(re.findall(r"\w+", capsys.readouterr().out))


@pytest.mark.parametrize("flags", [["--only", "dice"], ["--repeats", "0"], ["--json", "no/such/folder.json"]])
def test_refusals(flags):
    assert main(["check", *flags]) == 2

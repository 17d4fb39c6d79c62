"""Graph networks through `certify`, a run folder and `check`, and the experiment's ledger."""

import math
import tomllib
from pathlib import Path

import numpy as np
import pytest

import stable_priors as sp
from stable_priors.settings.config import configure, setting

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
PADDING = sp.graphs.Padding(6, 15, degrees=6)
GRAPHS, Y = sp.graphs.erdos_renyi(400, 6, (0.2, 0.7))
X = PADDING(GRAPHS)
CONFIG = {
    "searched": 3,
    "data": {"repeats": "real"},
    "features": {"backbone": "degrees"},
    "model": {"hidden": [4]},
    "prior": {"kind": "hold-out", "steps": 64, "learning_rate": 0.3},
}


def test_a_run_folder_names_its_network(tmp_path):
    result = sp.certify("gcn", X, Y, config=CONFIG, out=tmp_path)
    assert result.certificate.grade == "certified" and result.certificate.bound < 0.25
    assert sp.verify(tmp_path, X, Y).status == 0
    loaded, (graphs, labels) = sp.load(tmp_path), sp.graphs.erdos_renyi(400, 6, (0.2, 0.7), seed=1)
    assert np.mean(loaded.predict(PADDING(graphs)) != labels) <= result.certificate.bound

    spectral = sp.graphs.margin_bounds(loaded, X, Y)["spectral"]
    assert spectral.useless == "vacuous" and spectral.ledger.candidates == 3 * 99
    assert np.mean(loaded.predict_mean(X) != Y) <= spectral.risk.mean <= 0.5 + 1e-9
    assert {"real-repeats", "padding", "backbone"} <= {premise.id for premise in spectral.premises}
    with pytest.raises(ValueError, match="that this run was certified on"):
        sp.graphs.margin_bounds(loaded, X, 1 - Y)


@pytest.mark.parametrize(
    ("name", "x", "y", "model", "message"),
    [
        ("gcn", X["nodes"], Y, {}, "takes graphs as sp.graphs.pad makes them"),
        ("gcn", X | {"edges": X["edges"].swapaxes(1, 2)}, Y, {}, "takes graphs"),
        ("gcn", X, np.tile(Y[:, None], 6), {}, "one label for each example"),
        ("gcn", X, Y, {"degree": 3}, "model.degree would be ignored"),
        ("message-passing", X, Y, {"hidden": [4, 8]}, "one width"),
    ],
)
def test_what_does_not_fit_is_refused(name, x, y, model, message):
    with pytest.raises(ValueError, match=message):
        sp.certify(name, x, y, config={"model": model, "data": {"repeats": "real"}})


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.glob("graphs/nci1-*.toml")), ids=lambda path: path.stem)
def test_a_run_on_nci1_lies_in_the_space_that_it_pays_for(path):
    space, config = (
        tomllib.loads((EXPERIMENTS / "search-space-nci1.toml").read_text("utf-8")),
        configure(path),
    )
    searches = space["first"], space["second"]
    tables = [search["network"] | prior for search in searches for prior in search["priors"].values()]
    assert config.searched >= space["allowance"] * sum(math.prod(map(len, one.values())) for one in tables)
    search = searches["plain" not in path.stem]
    lists = search["network"] | search["priors"][config.prior.kind]
    given = {name: values for name, values in lists.items() if not name.startswith("nodes.")}
    chosen = {name: setting(config, name) for name in given}
    for name, values in given.items():
        assert chosen[name] in [setting(configure(None, {name: value}), name) for value in values], name
    fixed = {"searched": config.searched, "data.repeats": "real", "prior.kind": config.prior.kind}
    assert configure(None, chosen | fixed) == config

"""The records' configurations keep their rules. Running them is an experiment, not a test."""

import inspect
import math
import re
import tomllib
from pathlib import Path

import pytest

from experiments.records import mnist_cnn
from stable_priors.pipeline.default_features import choose_features
from stable_priors.priors.kinds import RECIPES
from stable_priors.settings.config import configure

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
SPACE = tomllib.loads((EXPERIMENTS / "search-space.toml").read_text(encoding="utf-8"))
RECORDS = SPACE["records"] | SPACE["trajectory-records"]


def size_of(tables):
    return math.prod(len(values) for table in tables for values in SPACE[table].values())


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_pays_for_its_whole_search(name):
    config = configure(EXPERIMENTS / "records" / f"{name}.toml")
    assert config.searched >= max(size_of(RECORDS[name]) * 2**25, 2**32)
    assert (config.delta, config.seed) == (0.025, 0)
    assert (choose_features(config, (28, 28), 60_000).set_aside or 0) <= 0.05 * 60_000


def test_every_record_names_its_search():
    assert {file.stem for file in (EXPERIMENTS / "records").glob("*.toml")} == set(RECORDS)


def test_the_best_record_on_wavelet_features_pays_for_every_search_on_its_data():
    records = SPACE["records"]
    reached = {table for name in records if name.startswith("fashion-") for table in records[name]}
    assert set(records["fashion-best"]) == reached


def test_the_best_record_on_pixels_uses_no_searched_feature_or_teacher():
    config = configure(EXPERIMENTS / "records" / "mnist-best.toml")
    assert config.searched >= 2**32 * size_of(RECORDS["mnist-best"])
    assert choose_features(config, (28, 28), 60_000).kind == "none"
    assert (config.predictor, config.distillation.copies, config.posterior.steps) == ("fixed", 0, 0)
    assert {name.partition(":")[0] for name in (config.model.name, config.prior.kind)} == {mnist_cnn.__name__}
    assert re.findall(r"stable_priors\S*|\bsp\.\w+", inspect.getsource(mnist_cnn)) == [
        "stable_priors",
        "sp.Split",
    ]


def test_the_undistilled_record_reads_only_pixels_and_lies_in_its_space():
    config = configure(EXPERIMENTS / "records" / "mnist-mlp-undistilled.toml")
    assert choose_features(config, (28, 28), 60_000).kind == "none"
    assert (config.distillation.copies, config.model.widths) == (0, (600, 600, 600))
    assert config.model.activation in SPACE["network"]["activation"]
    listed = SPACE["network-cross-fit"]
    for name in ("folds", "optimiser", "weight_decay", "batch_size", "schedule"):
        assert getattr(config.prior, name) in listed[name]
    for name in ("steps", "learning_rate"):
        assert set(getattr(config.prior, name)) <= set(listed[name])


@pytest.mark.parametrize("name", SPACE["trajectory-records"])
def test_a_trajectory_record_is_one_network_in_its_space(name):
    config = configure(EXPERIMENTS / "records" / f"{name}.toml")
    prior, model, (leak,), (rate,) = (
        config.prior,
        config.model,
        config.trajectory.leak,
        config.prior.learning_rate,
    )
    clip = config.trajectory.output_clip
    assert (config.predictor, config.distillation.copies) == ("fixed", 0)
    assert choose_features(config, (28, 28), 60_000).kind in ("none", "pca")
    chosen = {
        "trajectory": {
            "folds": prior.folds,
            "steps": prior.steps[0],
            "leak": leak,
            "learning_rate": rate,
            "reach": config.trajectory.reach,
            "weight_decay": round(rate * prior.weight_decay, 6),
            "output_clip": "none" if clip > 2**0.5 else clip,
            "consistency_on_the_slice": config.trajectory.consistency,
            "deformation": config.trajectory.deformation,
        },
        "trajectory-later": {
            "directions_for_each_nat": config.trajectory.directions / leak,
            "initial_weights_times": model.gain,
        },
        f"trajectory-{model.name}": {"activation": model.activation}
        | (
            {
                "hidden": list(model.hidden),
                "components": config.features.components,
                "whitening": config.features.whitening,
            }
            if model.name == "mlp"
            else {"channels": list(model.channels), "kernel": model.kernel, "dense": model.dense or "none"}
        ),
    }
    assert [
        key for table, values in chosen.items() for key in values if values[key] not in SPACE[table][key]
    ] == []


def test_a_trajectorys_defaults_pay_for_their_search():
    tables = ["trajectory", "trajectory-extras", "trajectory-later"]
    assert RECIPES["trajectory"].searched_on_named_data >= size_of(tables) * 2**25

import numpy as np
import pytest

from stable_priors.pipeline.problem import prepare
from stable_priors.pipeline.setup import set_up
from stable_priors.settings.config import configure


@pytest.mark.parametrize(
    ("rows", "classes", "settings", "kind"),
    [
        (1000, 3, {}, "trajectory"),
        (1000, 3, {"posterior.steps": 5}, "trajectory"),
        (30_000, 3, {}, "trajectory"),
        (30_000, 2, {}, "cross-fit"),
        (100, 3, {}, "cross-fit"),
        (100, 3, {"predictor": "fixed"}, "trajectory"),
        (100, 3, {"trajectory.leak": 5}, "trajectory"),
        (1000, 3, {"prior.folds": 2}, "cross-fit"),
        (1000, 3, {"prior.steps": 8}, "cross-fit"),
        (1000, 3, {"posterior.pretrain_steps": 5}, "cross-fit"),
        (1000, 3, {"model.hidden": [1500, 1500]}, "cross-fit"),
        (1000, 3, {"data.source": "digits"}, "cross-fit"),
        (1000, 3, {"tune_for": "theorem5"}, "proved"),
    ],
)
def test_a_networks_default_kind(rows, classes, settings, kind):
    x, y = np.zeros((rows, 4), np.float32), np.arange(rows) % classes
    config = configure(None, {"model.name": "mlp", "model.hidden": [4]} | settings)
    filled = set_up(prepare(config, x, y)).config
    assert filled.prior.kind == kind
    assert set_up(prepare(filled, x, y)).config == filled

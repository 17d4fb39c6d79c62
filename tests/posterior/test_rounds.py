import math
import tomllib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stable_priors as sp
from stable_priors.data.sample import Sample
from stable_priors.models.noise import NoisyModel
from stable_priors.posterior import rounds
from stable_priors.settings.config import configure
from tests.small import blobs

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize("on_left", [False, True])
@pytest.mark.parametrize(
    "squares",
    [
        np.ones((3, 3)),
        np.outer([0.5, 0.6, 2], [1, 3, 0.7]),
        np.array([[1, 1, 1], [0.1, 0.3, 0.01], [0.11, 0.33, 0.011]]),
    ],
    ids=["equal", "rank one", "an input that is still at the prior"],
)
def test_a_stand_in_is_exact_where_each_band_of_inputs_has_rank_one(squares, on_left):
    def apply(w, x):
        return (w["hidden"] @ x if on_left else x @ w["hidden"]) @ w["head"]

    x, noise = np.random.default_rng(0).uniform(0.5, 2, (2, 3)).astype(np.float32)
    mean = {"hidden": np.zeros((3, 3), np.float32), "head": np.eye(3, dtype=np.float32)}
    scale = {"hidden": np.sqrt(squares.T if on_left else squares, dtype=np.float32), "head": np.float32(0)}
    model = NoisyModel(apply, mean, jax.ShapeDtypeStruct((3,), jnp.float32))
    assert model.is_hidden(9) == {"hidden": True, "head": False}
    found = model.unchecked(
        mean, model.coarse(scale, model.is_hidden(9)), {"hidden": noise, "head": noise}, x
    )
    np.testing.assert_allclose(found, np.sqrt(x**2 @ squares) * noise, 1e-5)


def test_only_a_rounds_first_step_moves_the_held_variances(monkeypatch):
    monkeypatch.setattr(rounds, "_LARGE", 1)
    sample = Sample(*blobs(90))
    task = sp.models.task("mlp", sample, hidden=(4,))
    prior, family = sp.priors.data_free(task, sample, sigma=0.3), sp.posterior.Diagonal(True)
    trainer = sp.posterior.trainer(task, sample, prior, family=family, objective=_Kl(), steps=100)
    start = trainer.init()
    ones = jax.tree.map(jnp.ones_like, start.variables.posterior)
    start = start._replace(variables=start.variables._replace(posterior=ones))
    advance = jax.jit(rounds.advance)
    first, nearly, whole = (advance(trainer, start, 0, last) for last in (1, 15, 16))
    later = advance(trainer, nearly, 15, 18)

    def moved(before, after, part, array):
        return np.all(before.variables.posterior[part][array] != after.variables.posterior[part][array])

    assert (whole.step, later.step) == (16, 18)
    assert moved(start, first, "log_ratio", "hidden/0/kernel")
    assert moved(whole, later, "log_ratio", "hidden/0/kernel")
    np.testing.assert_array_equal(
        *(state.variables.posterior["log_ratio"]["hidden/0/kernel"] for state in (first, whole))
    )
    assert moved(first, whole, "log_ratio", "head/kernel")
    assert moved(first, whole, "offset", "hidden/0/kernel")
    assert float(whole.objective) == pytest.approx(float(trainer.info(nearly).kl), rel=1e-5)


class _Kl(sp.Objective):
    def __call__(self, loss, risk, terms, rule, log_delta):
        return terms.kl


def test_the_quick_data_free_run_pays_for_its_search():
    counts = tomllib.loads((EXPERIMENTS / "search-space-data-free.toml").read_text("utf-8"))["counts"]
    assert configure(EXPERIMENTS / "methods" / "quick-data-free.toml").searched >= math.prod(counts.values())

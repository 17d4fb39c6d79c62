"""The margin bounds: each c against simulated weights, and the predictors that they ship."""

import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from flax import linen
from scipy.special import erf, ndtr

import stable_priors as sp
from stable_priors.bounds.margin import Margin
from stable_priors.bounds.radii import BoundedDifferences
from stable_priors.bounds.rules import MaxDivergence, StableCentre, Terms
from stable_priors.evaluation.predictors.forms import form_of
from stable_priors.evaluation.risk import draw_outputs
from stable_priors.models.affine import affine_arrays
from stable_priors.models.tasks import build_task
from stable_priors.settings.tables import ModelSettings
from tests.small import blobs, certify

DRAWS = 20_000
X = np.array([0.6, -0.8, 0.0], np.float32)


class Softmax(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.softmax(linen.Dense(3)(x))


def posterior_of(name, hidden=(4,)):
    task, random = (
        build_task(ModelSettings(name, hidden=hidden, bias=0), (3,), 3, 0),
        np.random.default_rng(0),
    )
    mean = {key: random.normal(size=w.shape).astype(np.float32) for key, w in task.initial.items()}
    scale = {key: np.float32(random.uniform(0.1, 0.3)) for key in mean}
    weights = {key: np.asarray(task.initial[key], np.float64) + mean[key] for key in mean}
    drawn = {key: w + scale[key] * random.normal(size=(DRAWS, *w.shape)) for key, w in weights.items()}
    return task, sp.Gaussian(mean, scale), weights, drawn


def test_the_linear_c_is_exact_for_the_noisiest_pair_of_classes():
    task, _, weights, _ = posterior_of("linear")
    scale = np.array([[0.1, 0.5, 0.2], [0.4, 0.1, 0.4], [0.3, 0.3, 0.3]])
    form = form_of(task, 1)
    assert form.margin(weights, {"head/kernel": scale})(1.5) == pytest.approx(1.5 * math.sqrt(0.32))
    assert form.c(weights, 1.5) == ndtr(1.5)


def test_the_spectral_margin_is_the_surveys_eta():
    task, posterior, weights, _ = posterior_of("relu", (4, 5))
    norms = np.array([np.linalg.svd(w, compute_uv=False)[0] for w in weights.values()])
    rho = np.array([posterior.scale[key] * (w.shape[1] ** 0.5 + 2.0) for key, w in weights.items()])
    eta = math.sqrt(2 * 3) * (np.prod(norms + rho) - np.prod(norms))
    form = form_of(task, 1)
    assert form.margin(weights, posterior.scale)(2.0) == pytest.approx(eta, rel=1e-6)
    assert form.c(weights, 2.0) == pytest.approx(1 - 3 * math.exp(-2))


def test_shel_scores_averages_of_sign_networks_and_ships_their_mean():
    task, posterior, weights, drawn = posterior_of("shel")
    form, signs = form_of(task, 4), np.sign(X @ drawn["hidden/kernel"])
    naive = np.einsum("dk,dkc->dc", signs, drawn["head/kernel"]).reshape(-1, 4, 3).mean(1)
    ours = draw_outputs(task, np.tile(X, (DRAWS, 1)), form.scored(posterior), jax.random.key(0))
    assert ours.mean(0) == pytest.approx(naive.mean(0), abs=0.03)
    assert np.cov(ours.T) == pytest.approx(np.cov(naive.T), abs=0.02)
    mean = (
        erf(X @ weights["hidden/kernel"] / posterior.scale["hidden/kernel"] / 2**0.5) @ weights["head/kernel"]
    )
    shipped = draw_outputs(task, 7 * X[None], form.shipped(task, posterior), jax.random.key(0))
    assert shipped[0] == pytest.approx(mean, abs=1e-5)
    strays = (naive - mean)[:, :, None] - (naive - mean)[:, None]
    for a in (0.5, 1.0, 2.0):
        assert (strays <= form.margin(weights, posterior.scale)(a)).mean(0).min() >= form.c(weights, a)


def test_copies_multiply_kl_and_epsilon_and_stretch_distances():
    radius, log_delta = BoundedDifferences(500), math.log(0.05)
    for one, stacked in [
        (StableCentre(500, 0.01, radius), StableCentre(500, 0.03, radius)),
        (MaxDivergence(500, 0.001), MaxDivergence(500, 0.009)),
    ]:
        bound = Margin(one.for_copies(9), 0.0, 0.8, 9).bound(0.1, Terms(2.0, 1.0), log_delta)
        assert bound == pytest.approx(stacked.bound(0.1, Terms(18.0, 3.0), log_delta) / 0.8)
    assert Margin(one, 0.0, -0.5).bound(0.1, Terms(0.0), log_delta) == 1


@pytest.mark.parametrize(
    ("ending", "marked"),
    [
        (lambda h, w: h @ w["b"] + w["c"], "bc"),
        (lambda h, w: (h @ w["b"] + w["c"]) / 3, "bc"),
        (lambda h, w: (h @ w["b"]) * w["c"], "c"),
        (lambda h, w: jnp.tanh(h @ w["b"]) + w["c"], "c"),
        (lambda h, w: jnp.tanh(h @ w["b"]) @ w["b"], ""),
        (lambda h, w: jax.nn.log_softmax(h @ w["b"] + w["c"]), ""),
        (lambda h, w: (h @ w["b"] + w["c"]).astype(jnp.bfloat16), ""),
        (lambda h, w: jnp.sign(h @ w["b"] + w["c"]), ""),
    ],
)
def test_only_arrays_that_the_outputs_are_affine_in_are_the_last_layer(ending, marked):
    params = {"a": np.ones((6, 3), "f4"), "b": np.ones((3, 3), "f4"), "c": np.ones(3, "f4")}
    apply, sample = (lambda w, x: ending(jnp.tanh(x @ w["a"]), w)), sp.data.Sample(*blobs(50))
    task = sp.models.task(apply, sample, params=params, weights="independent", outputs="logits")
    assert "".join(name for name, last in zip("abc", affine_arrays(task), strict=True) if last) == marked


@pytest.mark.parametrize(
    ("model", "kind", "form"),
    [
        ("linear", "proved", "linear"),
        ("shel", "cross-fit", "shel"),
        ("relu", "data-free", "spectral"),
        ("mlp", "cross-fit", "last-layer"),
    ],
)
def test_the_mean_is_shipped_stored_and_verified(model, kind, form, tmp_path):
    settings = {
        "prior.kind": kind,
        "predictor": "mean",
        "prior.steps": 1 if kind == "proved" else 64 if kind == "cross-fit" else None,
    }
    result = certify(
        model, settings=settings | {"model.hidden": None if model == "linear" else [4]}, out=tmp_path
    )
    certificate, loaded, (x, y) = result.certificate, sp.load(tmp_path), blobs(seed=1)
    assert (certificate.rule.form, certificate.grade) == (form, "certified")
    assert certificate.ledger.candidates == result.choice.candidates * (
        512 if result.choice.pick else 1 + (model != "mlp")
    )
    assert np.mean(loaded.predict(x) != y) < certificate.bound < 0.7
    assert np.array_equal(loaded.predict(x), result.predict(x)) == (form != "last-layer")
    assert sp.verify(tmp_path, *blobs()).status == 0


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("linear", {"prior.kind": "grid", "prior.steps": 1}, "not rounded"),
        (
            "shel",
            {"prior.kind": "data-free", "posterior.variances": "per-weight"},
            "one variance for each layer",
        ),
        (Softmax(), {"prior.kind": "data-free"}, "ends in a linear layer"),
    ],
)
def test_what_no_margin_bound_covers_is_refused(model, settings, message):
    with pytest.raises(ValueError, match=message):
        certify(model, settings=settings | {"predictor": "mean"})


def test_the_spectral_form_against_mpmath():
    m, delta = 10**7, 0.05
    kl = 17 * 4 * (4**0.5 + mpmath.sqrt(2 * mpmath.log(2 * m))) ** 2 * 36 * (1.5**2 + 4 / 3 * 4 / 3) / 1.2**2
    budget, q = (kl + mpmath.log(2 * 48 * mpmath.sqrt(m) / delta)) / m, 0.1 + 1 / m
    p = mpmath.findroot(
        lambda p: q * mpmath.log(q / p) + (1 - q) * mpmath.log((1 - q) / (1 - p)) - budget, 0.2
    )
    assert sp.bounds.spectral_margin(0.1, 1.2, [2, 3], [3, 4], 4, m, delta) == pytest.approx(p / (1 - 1 / m))
    assert sp.bounds.spectral_margin(0.1, 9.0, [2, 3], [3, 4], 4, m, delta) == 1

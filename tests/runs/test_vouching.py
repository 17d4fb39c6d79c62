"""What `verify` vouches for when it rebuilds another prior, and how it treats a replay that differs."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy import stats

import stable_priors as sp
from stable_priors.certificate import Risk
from stable_priors.cli import main
from stable_priors.distributions import grid
from stable_priors.runs import folder as folders
from stable_priors.runs import replay
from stable_priors.runs.vouching import vouch
from tests.runs.test_runs import SETTINGS, failures, forge
from tests.small import blobs, certify, one_rate
from tests.stages import own

X, Y = blobs()


def class_means(drift):
    """A user's fit, as a machine that drifts by this much computes it."""

    def fit(x, y, key):
        means = np.stack([x[y == label].mean(0) for label in range(3)], 1)
        return {"head/kernel": np.pad(means, ((0, 1), (0, 0))) + drift * np.eye(7, 3)}

    return sp.CrossFit(fit)


def centres_of(drift, result):
    """Each fold's centre, from the other fold's rows."""
    folds = result.prior.grounds.folds()[::-1]
    return [class_means(drift).fit(X[rows], Y[rows], None)["head/kernel"] for rows in folds]


def vouched(folder, **code):
    verdict = sp.verify(folder, X, Y, **code)
    assert verdict.status == 3
    assert not verdict
    return verdict.vouched


@pytest.mark.parametrize("predictor", ["random", "fixed", "mean"])
def test_a_drifted_prior_is_charged_as_it_is_rebuilt(predictor, tmp_path):
    settings = {"predictor": predictor, "per_class": predictor == "fixed"}
    result = certify(prior=class_means(0), settings=settings, out=tmp_path)
    mean, scale = result.posterior.flat()
    centres, sigma = [one.ravel() for one in centres_of(3, result)], result.prior.sigma
    if predictor == "fixed":  # the log ratio at the very weights that are shipped
        h = np.ravel(result._certified.mean["head/kernel"]).astype(float)
        kl = sum(np.sum(stats.norm.logpdf(h, mean, scale) - stats.norm.logpdf(h, c, sigma)) for c in centres)
    else:
        kl = sum(
            np.sum(np.log(sigma / scale) + (scale**2 + (mean - c) ** 2) / (2 * sigma**2) - 0.5)
            for c in centres
        )
    found, stored = vouched(tmp_path, prior=class_means(3)), result.certificate
    assert found.terms.kl == pytest.approx(kl, rel=1e-4)
    assert (found.rule, found.ledger, found.grade) == (stored.rule, stored.ledger, "certified")
    assert found.bound > stored.bound
    assert all(new.bound > old.bound for new, old in zip(found.per_class, stored.per_class, strict=True))


def test_a_run_that_stands_is_vouched_for_as_it_is_and_only_with_its_fit(tmp_path):
    stored = certify(prior=class_means(0), out=tmp_path).certificate
    assert sp.verify(tmp_path, X, Y, prior=class_means(0)).vouched == stored
    assert vouched(tmp_path) is None


@pytest.mark.parametrize("kind", ["proved", "measured", "fold-mixture"])
def test_a_forged_prior_gains_nothing(kind, tmp_path):
    result = certify(prior=kind, settings=one_rate(kind))
    prior, honest = result.prior, result.certificate
    onto = jax.tree.map(lambda mean, like: mean.reshape(like.shape), result.posterior.mean, prior.centres)
    prior = replace(prior, centres=onto)
    if kind == "measured":
        prior = replace(prior, grounds=replace(prior.grounds, sensitivity=prior.sensitivity / 100))
    assert sp.load(forge(result, tmp_path, prior=prior)).certificate.bound < honest.bound
    found = vouched(tmp_path)
    assert (found.rule, found.grade) == (honest.rule, honest.grade)
    assert found.risk.mean >= honest.risk.mean
    assert replace(found, risk=honest.risk).bound == pytest.approx(honest.bound, rel=1e-9)


def test_the_command_prints_the_bound_from_fresh_draws_and_does_not_pass(tmp_path, capsys, monkeypatch):
    result = certify(settings=SETTINGS)
    moved = replace(result.prior, centres=jax.tree.map(np.zeros_like, result.prior.centres))
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    folder = forge(result, tmp_path / "run", prior=moved)
    fresh = replace(result.certificate.risk, mean=result.certificate.risk_bound)
    monkeypatch.setattr(replay, "risks_under", lambda _, __, priors, *how: dict.fromkeys(priors, fresh))
    assert main(["verify", str(folder), "--data", str(tmp_path / "data.npz")]) == 3
    table, summary = " ".join(capsys.readouterr().out.split()).split("vouches for ")
    assert "certified" not in table
    printed = summary.split(",")[0]
    assert 0 <= float(printed) - replace(result.certificate, risk=fresh).bound < 1e-4


def test_features_or_initial_weights_that_may_have_seen_the_sample_get_no_bound(tmp_path):
    result = certify(prior="data-free", settings={"features.kind": "standardise"})
    features = replace(result.features, arrays={"mean": X.mean(0), "std": X.std(0)})
    assert vouched(forge(result, tmp_path / "features", features=features)) is None
    initial = jax.tree.map(np.ones_like, result.initial)  # which changes no prediction
    assert vouched(forge(result, tmp_path / "initial", initial=initial)) is None


def test_a_posterior_in_units_of_the_stored_prior_gets_no_bound(tmp_path):
    certify(prior=class_means(0), posterior=own.Shifted(), out=tmp_path)
    assert vouched(tmp_path, prior=class_means(3), posterior=own.Shifted()) is None


def test_short_held_out_weights_cannot_be_replaced_within_the_tolerance(tmp_path):
    result = certify(prior="hold-out", settings={"prior.learning_rate": 1e-6, "prior.steps": 4})
    means = class_means(0).fit(X, Y, None)["head/kernel"]
    seen = replace(result.prior, centres={"head/kernel": np.float32(1e-4 * means[None])})
    assert vouched(forge(result, tmp_path / "centre", prior=seen, posterior=seen.at_centre())) is None

    reversed_ = jax.tree.map(lambda mean: -2 * mean, result.posterior.mean)
    assert "risk" in failures(forge(result, tmp_path / "initial", initial=reversed_))[1]


@pytest.mark.parametrize(
    ("ties", "excess", "status"),
    [(3, 0, 0), (-3, 0, 0), (-3, 0.0001, 1), (40, 0, 1), (-40, 0, 1)],
)
def test_a_risk_that_ties_have_lowered_needs_fresh_draws_to_confirm_it(
    ties, excess, status, tmp_path, monkeypatch
):
    result = certify(prior="data-free")
    risk = result.certificate.risk
    stored = replace(result.certificate, risk=replace(risk, mean=risk.mean + ties / risk.draws))
    folders.save(replace(result, certificate=stored), tmp_path, None)

    def fresh(task, sample, priors, posterior, draws, *how):
        return dict.fromkeys(priors, type(risk)(stored.risk_bound + excess if excess else risk.mean, draws))

    monkeypatch.setattr(replay, "risks_under", fresh)
    assert failures(tmp_path) == (status, {"risk"} if status else set())


def test_held_out_weights_cannot_be_nudged_past_their_own_errors(tmp_path):
    random = np.random.default_rng(0)
    x, y = data = random.normal(size=(400, 2000)).astype(np.float32), random.integers(2, size=400)
    result = certify(data=data, prior="hold-out", settings={"prior.learning_rate": 1.0, "prior.steps": 1})
    rows, kernel = result.prior.grounds.rows, result.prior.centres["head/kernel"]
    x, signs = np.pad(x[rows], ((0, 0), (0, 1))), 2 * y[rows] - 1
    near = np.argsort(np.abs(x @ np.diff(kernel[0])).ravel())[:8]
    nudge = np.outer(signs[near] @ x[near], [-1, 1])
    nudge *= 9e-4 * np.linalg.norm(kernel) / np.linalg.norm(nudge)
    nudged = replace(result.prior, centres={"head/kernel": np.float32(kernel + nudge)})
    forge(result, tmp_path, data, prior=nudged, posterior=nudged.at_centre())
    assert sp.load(tmp_path).certificate.bound < result.certificate.bound
    assert failures(tmp_path, data) == (3, {"prior"})


def test_a_small_bound_cannot_lose_the_whole_tolerance_of_its_risk(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    how = {"prior": "hold-out", "loss": lambda outputs, y: 9e-5 + 0 * outputs.sum()}
    result = certify(data=(x, x[:, 0] > 0), settings={"prior.learning_rate": 1.0, "prior.steps": 1}, **how)
    lowered = replace(result.certificate, risk=Risk(0.0))
    assert lowered.bound < 0.95 * result.certificate.bound
    folders.save(replace(result, certificate=lowered), tmp_path, None)
    assert failures(tmp_path, (x, x[:, 0] > 0), loss=how["loss"]) == (3, {"risk"})


def test_ties_on_a_grid_are_confirmed_though_its_draws_are_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_NORMALS", 0)  # as for a large model
    monkeypatch.setattr(replay.secrets, "randbits", lambda bits: 0x5EED)
    result = certify(prior="grid", settings=one_rate("grid"))
    risk = result.certificate.risk
    lowered = replace(result.certificate, risk=replace(risk, mean=risk.mean - 0.0005))
    folders.save(replace(result, certificate=lowered), tmp_path, None)
    assert failures(tmp_path) == (0, set())


def test_a_grid_that_starts_at_other_initial_weights_gets_no_bound():
    setup = SimpleNamespace(problem=SimpleNamespace(task=SimpleNamespace(initial={"w": np.ones(2)})))
    result = SimpleNamespace(initial={"w": np.ones(2) + 1e-6}, posterior=None, _predictor=None)
    with pytest.raises(ValueError, match="grid starts"):
        vouch(setup, result, SimpleNamespace(family=grid.GridFamily()), None, 0.0)

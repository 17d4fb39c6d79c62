"""Each condition of the trajectory's proof, held against the code."""

from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import stable_priors as sp
from stable_priors._runtime.keys import stream
from stable_priors._runtime.weights import flatten
from stable_priors.trajectory.release import release
from tests.small import blobs
from tests.trajectory.walks import PARTS, SAMPLE, network, rewritten, small_walk, watched

KEY = stream(0, "test")


class WithBatchStatistics(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = nn.Dense(4, dtype=jnp.bfloat16)(x)
        self.param("unused", nn.initializers.ones, (300,))
        return nn.Dense(3)(hidden - 0.5 * hidden.mean(0) + 0.1 * hidden.std())


WALKS = {
    "plain": small_walk,
    "clipped": lambda: small_walk(clip=0.5),
    "local steps": lambda: small_walk(local_steps=3),
    "consistency and adam": lambda: small_walk(consistency=1.0, optimiser="adam"),
    "batch statistics": lambda: small_walk(sp.models.task(WithBatchStatistics(), SAMPLE)),
    "groups": lambda: small_walk(sample=sp.data.Sample(*blobs(250)).grouped(np.arange(250) % 100)),
}


@pytest.mark.parametrize("name", WALKS)
def test_rewriting_a_fold_leaves_its_neighbours_steps_unchanged(name):
    walk = WALKS[name]()
    made, means, _ = watched(walk.take)
    for fold, x in enumerate([None, np.nan, 1e30]):
        other = replace(walk, sample=rewritten(walk.sample.members(PARTS[fold]), x, walk.sample))
        _, replayed, _ = watched(lambda other=other: other.retrace(made.releases))
        np.testing.assert_array_equal(replayed[:, fold], means[:, fold])
        assert np.isfinite(replayed).all()
        assert (np.delete(replayed != means, fold, 1).any(2)).all()


@pytest.mark.parametrize("name", ["plain", "consistency and adam"])
def test_the_weights_depend_on_the_sample_only_through_the_releases(name):
    walk = WALKS[name]()
    made = walk.take()
    replayed = replace(walk, sample=rewritten(slice(None))).retrace(made.releases)
    np.testing.assert_array_equal(flatten(replayed.displacement), flatten(made.displacement))
    assert replayed.table[["sigma", "shortened"]].equals(made.table[["sigma", "shortened"]])
    assert replayed.mismatch > 1 and replayed.leak != made.leak
    assert walk.retrace(made.releases).mismatch == 0


@pytest.mark.parametrize(
    "optimiser",
    [optax.lbfgs(), optax.polyak_sgd(), optax.chain(optax.sgd(0.1), optax.contrib.reduce_on_plateau())],
)
def test_an_optimiser_that_asks_for_the_loss_is_refused(optimiser):
    with pytest.raises(ValueError, match="asks for more, such as the training loss"):
        sp.priors.trajectory(network(), SAMPLE, optimiser=optimiser, steps=2)


def test_every_weight_gets_fresh_float32_noise_even_with_no_gradient_and_no_update():
    task = sp.models.task(WithBatchStatistics(), SAMPLE)
    walk = small_walk(task, steps=16, optimiser=optax.set_to_zero())
    _, means, ys = watched(walk.take)
    noise = (ys - means.mean(1)) / walk.sigma
    assert ys.dtype == np.float32 and (means[..., -300:] == 0).all()
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert len(np.unique(noise)) > 0.99 * noise.size  # no array or step repeats another's
    assert np.abs(np.corrcoef(noise) - np.eye(16)).max() < 0.25


def test_the_leak_is_the_log_ratio_of_the_densities_that_made_the_releases():
    walk = small_walk()
    made, means, ys = watched(walk.take)
    means, ys = means.astype(float), ys.astype(float)
    own = stats.norm.logpdf(ys, means.mean(1), walk.sigma).sum(1)
    neighbours = stats.norm.logpdf(ys[:, None], means, walk.sigma).sum(2)
    ratios = (own[:, None] - neighbours).sum(1)
    np.testing.assert_allclose(made.table.leak, ratios, rtol=1e-4)
    assert (made.table.leak >= ratios).all()
    furthest = np.linalg.norm(means - means.mean(1, keepdims=True), axis=2).max(1)
    np.testing.assert_allclose(made.table.distance, furthest, rtol=1e-4)


@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e6])
def test_a_release_that_noise_cannot_hide_leaks_without_limit(entry):
    means = np.ones((3, 4), np.float32)
    assert release(means, 1.0, KEY, 0).leak == 0
    assert release(entry * means, 1.0, KEY, 0).leak == np.inf


def test_an_infinite_leak_gives_the_bound_1_in_a_folder_that_verifies(tmp_path):
    config = {"prior": {"steps": 2}, "trajectory": {"noise": 1e-9}, "features": {"kind": "none"}}
    result = sp.certify("linear", *blobs(400), predictor="fixed", config=config, out=tmp_path)
    assert (result.certificate.rule.leak, result.certificate.bound) == (np.inf, 1)
    assert sp.verify(tmp_path, *blobs(400)).status == 0


@pytest.mark.parametrize(("predictor", "widths"), [("fixed", 1), ("random", 128)])
def test_a_list_of_stopping_steps_costs_every_fold_and_a_width_costs_once(predictor, widths):
    config = {"prior": {"steps": [1, 2, 8], "folds": 4}, "trajectory": {"leak": [20, 40]}, "searched": 5}
    config |= {"features": {"kind": "none"}, "posterior": {"steps": 20} if widths > 1 else {}}
    result = sp.certify("linear", *blobs(400), prior="trajectory", predictor=predictor, config=config)
    made = result.certificate
    assert len(result.trajectory) == result.choice.steps
    assert made.rule.leak == pytest.approx(result.trajectory.leak.sum(), rel=1e-6)
    share = made.ledger.share("pac_bayes") / (3 * 2 * 5)
    complexity = made.terms.kl + made.rule.leak + np.log(2 * 380**0.5 * widths) - 4 * np.log(share)
    assert made.bound == pytest.approx(sp.bounds.kl_inverse(made.risk_bound, complexity / 380))


def test_the_slice_is_not_counted_and_its_classes_are_not_read():
    prior = sp.priors.trajectory(network(), SAMPLE, steps=3)
    aside = np.setdiff1d(np.arange(100), prior.grounds.rows)
    assert (prior.m, len(aside)) == (80, 20)
    relabelled = sp.priors.trajectory(network(), rewritten(aside, SAMPLE.x[aside]), steps=3)
    np.testing.assert_array_equal(flatten(relabelled.centres), flatten(prior.centres))


def test_an_edited_leak_or_task_is_only_an_estimate_and_a_hold_out_rule_is_refused():
    task = network()
    prior = sp.priors.trajectory(task, SAMPLE, steps=3)
    moved = replace(task, initial={name: leaf + 1 for name, leaf in task.initial.items()})
    edits = [replace(prior, grounds=replace(prior.grounds, **one)) for one in ({"leak": 0.0}, {"mixed": 9})]
    priors = [prior, *edits, sp.priors.trajectory(moved, SAMPLE, steps=3)]
    grades = [sp.assess(task, SAMPLE, one, one.at_centre()).grade for one in priors]
    assert grades == ["certified", "estimate", "estimate", "estimate"]

    class ForHoldOut(sp.Rule):
        grounds = ("hold-out", "unseen")

        def bound(self, risk, terms, log_delta):
            return risk

    with pytest.raises(ValueError, match="and not 'jackknife'"):
        prior.with_rule(ForHoldOut())


def test_a_prior_brings_the_premises_of_the_task_that_it_was_trained_on():
    supplied = sp.models.task("mlp", SAMPLE, hidden=[5], params=network().initial, weights="independent")
    prior = sp.priors.trajectory(supplied, SAMPLE, steps=1)
    certificate = sp.assess(network(), SAMPLE, prior, prior.at_centre())
    assert "independent-weights" in {premise.id for premise in certificate.premises}

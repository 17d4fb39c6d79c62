"""The public stages: under jit and vmap, and against priors that no constructor made."""

import math
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax

import stable_priors as sp
from stable_priors._runtime.stages import stage
from stable_priors._runtime.weights import flatten
from stable_priors._util.memo import remembering
from stable_priors.bounds.rules import CrossFitted, Unseen
from stable_priors.distributions.gaussian import GaussianFamily
from stable_priors.evaluation.assessment import risks_under
from stable_priors.priors.kinds import RECIPES
from tests.small import blobs
from tests.stages.own import SIGMAS, McAllester, Shifted, descended

SAMPLE = sp.data.Sample(*blobs(400))
TASK = sp.models.task("linear", SAMPLE)
CONSTRUCTORS = {
    "data_free": lambda sample, seed: sp.priors.data_free(TASK, sample, sigma=SIGMAS),
    "unseen": lambda sample, seed: sp.priors.unseen(descended(TASK), sample, sigma=SIGMAS, seed=seed),
    "split": lambda sample, seed: sp.priors.split(descended(TASK), sample, sigma=SIGMAS, seed=seed),
    "shards": lambda sample, seed: sp.priors.shards(
        descended(TASK), sample, shards=20, clip=4.0, sigma=SIGMAS, seed=seed
    ),
    "proved": lambda sample, seed: sp.priors.proved(TASK, sample, steps=4, learning_rate=1.0, sigma=SIGMAS),
    "stable": lambda sample, seed: sp.priors.stable(descended(TASK), sample, sensitivity=0.01, sigma=SIGMAS),
}


def trained(prior, sample=SAMPLE, optimiser=None, **options):
    trainer = sp.posterior.trainer(TASK, sample, prior, optimiser, steps=150, **options)
    state = jax.lax.fori_loop(0, 150, lambda _, state: trainer.step(state, sample)[0], trainer.init())
    return trainer.finish(state)


def assess(prior, posterior, sample=SAMPLE, task=TASK, **options):
    return sp.assess(task, sample, prior, posterior, draws=8000, **options)


@pytest.fixture(scope="module")
def fitted():
    return trained(CONSTRUCTORS["unseen"](SAMPLE, 0))


def test_every_constructor_is_listed():
    assert {name for name in sp.priors.__all__ if name.islower()} == {
        *CONSTRUCTORS,
        "trajectory",
    }  # which cannot be traced, and has its own tests


def test_descend_is_a_plain_loop_and_maps_over_rates():
    def naive(rate):
        x = SAMPLE.x / np.linalg.norm(SAMPLE.x, axis=1)[:, None]
        weights = np.zeros((6, 3))
        for _ in range(5):
            weights -= rate * x.T @ (softmax(x @ weights, axis=1) - np.eye(3)[SAMPLE.y]) / len(x)
        return weights

    task = sp.models.task("linear", SAMPLE, bias=0)
    moved = jax.jit(jax.vmap(lambda rate: sp.descend(task, SAMPLE, optax.sgd(rate), steps=5)))(
        jnp.arange(3.0)
    )
    np.testing.assert_allclose(moved["head/kernel"], [naive(rate) for rate in range(3)], atol=1e-5)


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_the_whole_pipeline_runs_in_one_jit_and_agrees_with_the_certificate(name):
    def whole(sample):
        prior, posterior = trained(CONSTRUCTORS[name](sample, 0), sample)
        return prior, posterior, assess(prior, posterior, sample)

    prior, posterior, estimate = jax.jit(whole)(SAMPLE)
    certificate = assess(prior, posterior)
    assert (estimate.grade, certificate.grade) == (
        "estimate",
        "estimate" if name == "stable" else "certified",
    )
    assert float(estimate.bound) == pytest.approx(certificate.bound, rel=2e-3)
    assert certificate.risk.mean < certificate.bound < 0.35


def test_seeds_run_side_by_side_under_vmap():
    def whole(seed):
        return trained(CONSTRUCTORS["unseen"](SAMPLE, seed), seed=seed)

    both = jax.jit(jax.vmap(whole))(jnp.arange(2))
    first, second = (assess(*jax.tree.map(lambda leaf, at=at: leaf[at], both)) for at in range(2))
    assert first.grade == second.grade == "certified"
    assert first.bound != second.bound
    assert max(first.bound, second.bound) < 0.25


@pytest.mark.parametrize("optimiser", [optax.adam(0.03), optax.lbfgs(), optax.sgd(0.1, momentum=0.9)])
def test_any_optax_optimiser_improves_on_the_prior(optimiser):
    prior = sp.priors.data_free(TASK, SAMPLE, sigma=1.0)
    assert assess(*trained(prior, optimiser=optimiser)).bound < 0.45


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_a_rules_gradient_is_its_slope(name):
    prior = CONSTRUCTORS[name](SAMPLE, 0)
    rule, at = prior.rule(), np.array([0.1, 20.0, 3.0])

    def bound(point):
        return rule.bound(point[0], sp.Terms(point[1], point[2]), math.log(0.05))

    slopes = [(bound(at + step) - bound(at - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    np.testing.assert_allclose(jax.grad(bound)(jnp.float32(at)), slopes, rtol=5e-3, atol=1e-7)


def on_posterior(prior, posterior):
    return replace(prior, centres=jax.tree.map(lambda mean: np.stack([mean, mean]), posterior.mean))


@pytest.mark.parametrize(
    "edit",
    [
        on_posterior,
        lambda prior, _: replace(prior, sigma=1.01 * prior.sigma),
        lambda prior, _: replace(prior, candidates=1),
        lambda prior, _: replace(prior, grounds=replace(prior.grounds, order=prior.grounds.order[::-1])),
        lambda prior, _: replace(prior, widths=jax.tree.map(np.ones_like, prior.centres)),
        lambda prior, _: prior.resized(prior.sigma, 1.1),
        lambda prior, _: sp.priors.Prior(prior.centres, prior.sigma, prior.grounds, prior.candidates),
    ],
)
def test_a_prior_that_is_edited_or_built_by_hand_gives_an_estimate(fitted, edit):
    assert assess(*fitted).grade == "certified"
    certificate = assess(edit(*fitted), fitted[1])
    assert certificate.grade == "estimate"
    assert "unsealed-prior" in [premise.id for premise in certificate.premises]


def test_a_prior_on_other_rows_or_a_task_with_other_weights_gives_an_estimate(fitted):
    assert assess(*fitted, SAMPLE.take(np.arange(400)[::-1])).grade == "estimate"
    assert assess(*fitted, task=replace(TASK, initial=fitted[1].mean)).grade == "estimate"


def test_a_prior_has_no_default_grounds_or_count(fitted):
    with pytest.raises(TypeError, match=r"grounds.*candidates"):
        sp.priors.Prior(fitted[0].centres, 1.0)


@pytest.mark.parametrize("is_proved", [False, True])
def test_a_users_grounds_are_named_and_need_their_word(fitted, is_proved):
    @dataclass(frozen=True)
    class Pretrained(sp.priors.Grounds):
        fold_sizes: tuple[int, ...]
        proved = is_proved

        def rule(self, family, at):
            return Unseen(self.fold_sizes)

    prior = sp.priors.Prior(
        jax.tree.map(lambda leaf: leaf[:1], fitted[0].centres), 1.0, Pretrained((400,)), 1
    )
    certificate = assess(prior, fitted[1])
    assert certificate.grade == ("certified" if is_proved else "estimate")
    assert any("pretrained" in premise.text for premise in certificate.premises)


def test_only_one_posterior_under_our_own_gaussians_gets_the_tighter_cross_fit_rule(fitted):
    @dataclass(frozen=True)
    class OwnFamily(GaussianFamily):
        pass

    @dataclass(frozen=True)
    class OwnBound(McAllester):
        grounds = ("cross-fit",)

    @jax.tree_util.register_dataclass
    @dataclass(frozen=True)
    class InParts(sp.Gaussian):
        def by_fold(self):
            return [sp.Gaussian(self.mean, self.scale)] * 2

    (prior, posterior), each = fitted, Unseen((200, 200))
    assert assess(prior, posterior).rule == CrossFitted((200, 200))
    assert assess(prior, InParts(posterior.mean, posterior.scale)).rule == each
    assert replace(prior, family=OwnFamily()).rule() == prior.with_rule(OwnBound()).rule().earned == each
    assert CONSTRUCTORS["split"](SAMPLE, 0).rule() == Unseen((200,))


def test_an_own_family_has_the_kl_and_the_risk_of_the_gaussian_that_it_is():
    prior, member = trained(CONSTRUCTORS["split"](SAMPLE, 0), family=Shifted())
    mean = jax.tree.map(lambda c, shift: c[0] + prior.sigma * shift, prior.centres, member.variables["shift"])
    gaussian = sp.Gaussian(mean, jax.tree.map(lambda _: np.float64(prior.sigma), mean))
    own, ours = assess(prior, member), assess(prior, gaussian)
    assert (own.grade, ours.grade) == ("estimate", "certified")
    assert own.terms.kl == pytest.approx(ours.terms.kl, rel=1e-4)
    assert own.risk.mean == pytest.approx(ours.risk.mean, abs=0.01)


def test_widths_enter_the_kl_as_the_textbook_says():
    widths = jax.tree.map(lambda leaf: np.linspace(0.5, 2, leaf.size).reshape(leaf.shape), TASK.initial)
    prior = sp.priors.unseen(lambda part: sp.Gaussian(descended(TASK)(part), widths), SAMPLE, sigma=SIGMAS)
    prior, posterior = trained(prior)
    mean, scale, sigma = flatten(posterior.mean), flatten(posterior.scale), prior.sigma * flatten(widths)
    expected = sum(
        np.sum(np.log(sigma / scale) + (scale**2 + (mean - centre) ** 2) / (2 * sigma**2) - 0.5)
        for centre in flatten(prior.centres).reshape(2, -1)
    )
    assert assess(prior, posterior).terms.kl == pytest.approx(expected, rel=1e-5)


def test_posteriors_of_one_type_do_not_share_a_risk(fitted):
    class Reversed(sp.priors.Family):
        accepts = (sp.Gaussian,)

        def posterior(self, fitted, at):
            return sp.Gaussian(jax.tree.map(np.negative, fitted.mean), fitted.scale)

    priors = {"plain": fitted[0], "reversed": replace(fitted[0], family=Reversed())}
    risks = risks_under(TASK, SAMPLE, priors, fitted[1], 2000, 0)
    assert risks["plain"].mean < 0.2 < 0.8 < risks["reversed"].mean


@pytest.mark.parametrize("kind", [name for name, recipe in RECIPES.items() if hasattr(recipe, "steps")])
def test_a_stored_stage_is_never_handed_to_other_rows(kind):
    kept, recipe = {}, RECIPES[kind](steps=(2,), learning_rate=(1.0,)).completed(TASK, 200)
    with remembering(lambda name, compute: kept[name] if name in kept else kept.setdefault(name, compute())):
        first, second, again = (
            flatten(recipe.build(TASK, SAMPLE.take(rows), 0)[0].centres)
            for rows in (slice(200), slice(200, None), slice(200))
        )
        assert stage("one name", lambda: 1, np.arange(3)) != stage("one name", lambda: 2, np.arange(3)[::-1])
    assert len(kept) > 2
    assert np.array_equal(first, again)
    assert not np.allclose(first, second)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, q: assess(p, q, SAMPLE.take(slice(300))), "counts 400 examples"),
        (lambda p, q: assess(p, q, sp.data.Sample(SAMPLE.x[:, :5], SAMPLE.y)), "shape"),
        (lambda p, q: assess(p, sp.Gaussian({"w": np.zeros(3)}, {"w": np.ones(3)})), "posterior's shapes"),
        (lambda p, q: assess(p.centres, q), "constructor"),
        (lambda p, q: assess(p, q, delta=1.5), "delta"),
        (lambda p, q: assess(sp.priors.unseen(lambda _: {"w": np.zeros(2)}, SAMPLE), q), "prior's centres"),
        (lambda p, q: sp.descend(TASK, SAMPLE, "adam", steps=1), "Optax"),
        (lambda p, q: sp.priors.proved(TASK, SAMPLE, steps=2, learning_rate=99, sigma=1), "learning rate"),
    ],
)
def test_what_does_not_fit_is_refused_at_the_door(fitted, call, message):
    with pytest.raises(ValueError, match=message):
        call(*fitted)

"""One draw from the posterior: its ratio against SciPy's densities, its risk against its own predictions."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, stats

import stable_priors as sp
from stable_priors.bounds.radii import BoundedDifferences
from stable_priors.bounds.rules import StableCentre, Terms
from stable_priors.distributions.protocols import Location
from stable_priors.distributions.table import FAMILIES
from stable_priors.evaluation.predictors.draw import OneDraw
from stable_priors.priors.kinds import RECIPES
from tests.small import blobs, certify, one_rate
from tests.stages import own

RANDOM = np.random.default_rng(0)
MEAN, SCALE, NORMALS = RANDOM.normal(size=3), RANDOM.uniform(0.2, 2, 3), RANDOM.normal(size=3)
Q, H, SIGMA = sp.Gaussian({"w": MEAN}, {"w": SCALE}), MEAN + SCALE * NORMALS, 0.7
CENTRES = RANDOM.normal(size=(2, 3))
FIRST_NORMALS = [-0.08440612140329222, -0.0995036565119968]
ALONE = Location({"w": CENTRES[:1]}, SIGMA)


def fixed(kind, settings=None, **arguments):
    settings = {"prior.kind": kind, "predictor": "fixed"} | one_rate(kind) | (settings or {})
    return certify(settings=settings, **arguments)


def test_the_gaussian_ratio_is_summed_over_folds_with_their_own_widths():
    widths = RANDOM.uniform(0.5, 2, (2, 3))
    h, ratio = FAMILIES["gaussian"].draw(Q, NORMALS, Location({"w": CENTRES}, SIGMA, {"w": widths}))
    expected = (
        2 * stats.norm.logpdf(H, MEAN, SCALE).sum() - stats.norm.logpdf(H, CENTRES, SIGMA * widths).sum()
    )
    assert (list(h), ratio) == (list(H), pytest.approx(expected, rel=1e-12))


def test_the_laplace_ratio_has_the_normaliser_that_quadrature_gives():
    b = SIGMA / 2
    normaliser, _ = integrate.quad(lambda r: 4 * math.pi * r * r * math.exp(-r / b), 0, np.inf)
    expected = stats.norm.logpdf(H, MEAN, SCALE).sum() + np.linalg.norm(H - CENTRES[0]) / b
    assert FAMILIES["laplace"].draw(Q, NORMALS, ALONE)[1] == pytest.approx(expected + math.log(normaliser))


def test_the_grid_ratio_is_that_of_the_cells_masses():
    points = SIGMA / 2 * np.arange(-64, 65)
    prior = np.exp(-np.abs(points[:, None] - CENTRES[:1]) * math.sqrt(2) / SIGMA)
    cell = np.abs(points[:, None] - H[None]).argmin(0)
    mass = np.subtract(*(stats.norm.cdf(points[cell] + side * SIGMA / 4, MEAN, SCALE) for side in (1, -1)))
    h, ratio = FAMILIES["grid"].draw(Q, NORMALS, ALONE)
    assert h == pytest.approx(points[cell])
    assert ratio == pytest.approx(np.log(mass * prior.sum(0) / prior[cell, range(3)]).sum())


def test_the_normals_are_standard_and_change_with_the_seed_the_pick_and_either_distribution():
    wide = sp.Gaussian({"w": np.zeros(20_000)}, {"w": 1.0})
    moved = sp.Gaussian(wide.mean, {"w": 1.000001})
    here, there = (SimpleNamespace(centres=np.full(2, centre), widths=None) for centre in (0, 1e-9))
    cases = [
        (0, 0, here, wide),
        (1, 0, here, wide),
        (0, 1, here, wide),
        (0, 0, there, wide),
        (0, 0, here, moved),
    ]
    draws = [OneDraw(seed, 2, pick=pick)._normals(*pair) for seed, pick, *pair in cases]
    assert stats.kstest(np.concatenate(draws), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(draws) - np.eye(5)).max() < 0.03
    assert draws[0][:2] == pytest.approx(FIRST_NORMALS, rel=1e-12)  # a stored run's weights are these draws


def test_a_stable_centre_charges_a_draw_for_its_spread():
    rule, share = StableCentre(1000, 0.01, BoundedDifferences(1000)).for_draw(1.5), 0.05 / 3
    r = 0.01 * math.sqrt(1000) * (math.sqrt(0.5) + math.sqrt(math.log(1 / share) / 2))
    stray = 1.5 * r * math.sqrt(2 * math.log(1 / share))
    expected = 7 + 3 * r + r * r / 2 + stray + math.log(2 * math.sqrt(1000) / share)
    assert rule.complexity(Terms(7.0, 3.0), math.log(0.05)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [name for name, kind in RECIPES.items() if kind.has_one_posterior])
def test_every_kind_ships_the_network_whose_errors_it_counted(kind, tmp_path):
    (x, y), result = blobs(), fixed(kind, out=tmp_path)
    loaded, certificate = sp.load(tmp_path), result.certificate
    assert certificate.risk.draws is None and not result.theorems
    assert json.loads((tmp_path / "certificate.json").read_text())["predictor"] == "fixed"
    assert np.array_equal(loaded.predict(x), result.predict(x))
    counted = slice(None) if (rows := result.prior.grounds.rows) is None else rows
    assert certificate.risk.mean == pytest.approx(np.mean((loaded.predict(x) != y)[counted]))
    new_x, new_y = blobs(seed=1)
    assert np.mean(loaded.predict(new_x) != new_y) < certificate.bound < 0.3
    assert sp.verify(tmp_path, x, y).status == 0


def test_every_try_is_paid_for_and_another_pick_does_not_verify(tmp_path):
    result = fixed("cross-fit", {"posterior.tries": 5}, out=tmp_path)
    assert result.certificate.ledger.candidates == 5 * result.choice.candidates
    record = json.loads((tmp_path / "certificate.json").read_text())
    for pick in ((result.choice.pick + 1) % 5, 5, 0.5):
        (tmp_path / "certificate.json").write_text(
            json.dumps(record | {"prior": record["prior"] | {"pick": pick}})
        )
        assert sp.verify(tmp_path, *blobs()).status == 1


def test_noise_far_below_the_weights_rounding_is_charged_in_full():
    sample = sp.data.Sample(*blobs())
    task = sp.models.task("linear", sample)
    narrow = sp.Gaussian({"head/kernel": np.ones((7, 3), np.float32)}, {"head/kernel": np.float32(1e-20)})
    prior = sp.priors.data_free(task, sample, sigma=1.0)
    certificate, weights, _ = sp.derandomise(task, sample, prior, narrow, tries=1)
    assert certificate.terms.kl == pytest.approx(21 * math.log(1e20), abs=15)
    assert np.array_equal(weights["head/kernel"], narrow.mean["head/kernel"])


@pytest.mark.parametrize("wanted", [{"predictor": "fixed"}, {"predictor": "mean"}, {"per_class": True}])
@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"prior.kind": "fold-mixture"}, {}, "a posterior for each fold"),
        ({"prior.kind": "proved"}, {"tune_for": "theorem5"}, "Theorems 4 to 6"),
        ({"prior.kind": "data-free"}, {"rule": own.McAllester()}, "which is your own"),
    ],
)
def test_a_rule_that_does_not_cover_it_is_refused(wanted, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        certify(settings=settings | wanted, **arguments)

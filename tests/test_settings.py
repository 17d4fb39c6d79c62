import pytest

from stable_priors.pipeline.problem import prepare
from stable_priors.pipeline.setup import set_up
from stable_priors.pipeline.user_code import gather
from stable_priors.priors.kinds import RECIPES
from stable_priors.settings.config import as_tables, configure
from tests.small import blobs


def filled_in(config, m=1000):
    return set_up(prepare(config, *blobs(m))).config


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"prior": {"sigam": 1}}, "'prior.sigam'; the nearest is 'prior.sigma'"),
        ({"sigma": 1}, "the nearest is 'prior.sigma'"),
        ({"delta": "0.05"}, "'delta': should be a number"),
        ({"prior": {"steps": True}}, "'prior.steps': should be a number"),
        ({"prior": {"steps": 10**12}}, "'prior.steps': .*less than"),
        ({"prior": {"steps": range(10**12)}}, "at most 1000 values"),
        ({"prior": {"steps": 2 * 10**6}}, "'prior.steps': .* 1000000,"),
        ({"risk": {"draws": 10**12}}, "'risk.draws'"),
        ({"neighbours": {"count": 10**12}}, "'neighbours.count'"),
        ({"delta": 1.5}, "'delta'"),
        ({"prior": {"sigma": float("nan")}}, "'prior.sigma'"),
        ({"prior": {"steps": "many"}}, "'prior.steps'"),
        ({"prior": {"kind": "prooved"}}, "one of proved, .* got 'prooved'"),
    ],
)
def test_a_wrong_setting_is_named(tables, message):
    with pytest.raises(ValueError, match=message):
        gather(configure(tables))


def test_an_override_beats_the_file_and_none_is_no_override(tmp_path):
    (tmp_path / "c.toml").write_bytes(
        b"\xef\xbb\xbfdelta = 0.1\r\n[prior]\r\nsteps = [1, 2]\r\nfolds = 3\r\n"
    )
    config = configure(tmp_path / "c.toml", {"prior.steps": 5, "delta": None})
    assert (config.delta, config.prior.steps, config.prior.folds) == (0.1, (5,), 3)


@pytest.mark.parametrize("model", ["linear", "mlp"])
@pytest.mark.parametrize("kind", RECIPES)
def test_a_stored_configuration_reruns_as_itself(model, kind):
    filled = filled_in(configure({"model": {"name": model}, "prior": {"kind": kind}}))
    assert filled_in(configure(as_tables(filled))) == filled


def test_named_data_pay_for_the_search_behind_the_defaults():
    searched = [filled_in(configure({"data": {"source": s}})).searched for s in ("digits", "my.npz")]
    assert searched == [2**25, 1]


def test_theorems_need_a_stable_prior():
    with pytest.raises(ValueError, match="tune_for needs a stable prior"):
        filled_in(configure({"tune_for": "theorem5", "prior": {"kind": "cross-fit"}}))


def test_a_small_table_pays_for_a_short_grid_unless_the_user_has_spoken():
    def prior(m, **given):
        config = configure({"features": {"kind": "standardise"}, "prior": {"kind": "cross-fit", **given}})
        return filled_in(config, m).prior

    assert (prior(200).sigma, len(prior(200).steps)) == (0.5, 3)
    assert prior(5000).sigma is prior(200, steps=4).sigma is None


def test_a_dotted_name_is_pointed_to_its_table():
    with pytest.raises(ValueError, match="goes inside the table 'prior'"):
        configure({"prior.steps": 4})

"""An exact risk that another device puts a few predictions away from the stored one."""

from dataclasses import replace

import pytest

import stable_priors as sp
from stable_priors.certificate import Risk
from stable_priors.runs import rebuilding
from stable_priors.runs.folder import save
from tests.small import blobs, certify, one_rate


@pytest.fixture(scope="module")
def held_out():
    return certify(prior="hold-out", settings=one_rate("hold-out") | {"per_class": True})


def moved(risk, errors, m):
    return Risk.exact((round(risk.mean * m) + errors) / m)


@pytest.mark.parametrize(("errors", "status"), [(1, 0), (-1, 3), (-3, 3), (-4, 1), (4, 1)])
def test_a_stored_bound_that_is_too_low_never_passes(held_out, errors, status, tmp_path):
    here = held_out.certificate
    stored = replace(here, risk=moved(here.risk, errors, here.rule.m))
    save(replace(held_out, certificate=stored), tmp_path, None)
    verdict = sp.verify(tmp_path, *blobs())
    assert (verdict.status, verdict.vouched) == (status, {0: stored, 3: here, 1: None}[status])
    assert ("few predictions differ" in verdict.summary) == (status == 3)


def test_nor_does_that_of_one_class(held_out, tmp_path):
    here = held_out.certificate
    first, *others = here.classes
    stored = replace(here, classes=(replace(first, risk=moved(first.risk, -1, first.m)), *others))
    save(replace(held_out, certificate=stored), tmp_path, None)
    verdict = sp.verify(tmp_path, *blobs())
    assert (verdict.status, verdict.vouched) == (3, here)


def test_weights_that_were_nudged_to_favour_one_class_do_not_pass(held_out, tmp_path, monkeypatch):
    """The stored weights make as many errors as the rebuilt ones, but one fewer in the first class."""
    first, second, *others = held_out.certificate.classes
    traded = [replace(one, risk=moved(one.risk, by, one.m)) for one, by in ((first, 1), (second, -1))]
    monkeypatch.setattr(rebuilding, "class_risks", lambda *_: (*traded, *others))
    save(held_out, tmp_path, None)
    verdict = sp.verify(tmp_path, *blobs())
    assert (verdict.status, verdict.vouched) == (3, None)

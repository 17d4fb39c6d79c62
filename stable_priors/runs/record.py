"""certificate.json: a result as plain data."""

import math
import platform
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import jax

from stable_priors import __version__
from stable_priors.bounds.theorems import Theorem4
from stable_priors.certificate import Certificate
from stable_priors.distributions.table import FAMILIES, THEOREM_FAMILIES
from stable_priors.pipeline.result import Result
from stable_priors.priors.prior import Prior
from stable_priors.runs.certificates import Record as Record
from stable_priors.runs.certificates import described
from stable_priors.settings.config import as_tables

_NOT_GAUSSIAN = "the theorem's prior needs a Gaussian posterior, on grounds of ours"
_NOT_STABLE = (
    "the theorem is about a prior that has seen S and is stable, and this one has not seen its examples"
)
_NOT_PLAIN = "the theorem is about a random predictor's whole risk, and this run certifies more"
_MEASURED = "the theorem needs a worst-case sensitivity, and this prior pays for a measured leak"


def record_of(result: Result) -> Record:
    """Everything needed to recompute the bound. The files' hashes and the environment are added on saving."""
    prior, certificate = result.prior, result.certificate
    of_prior = {
        "kind": result.config.prior.kind,
        "family": prior.family.name,
        "sigma": prior.sigma,
        **{
            name: value
            for name, value in asdict(result.choice).items()
            if value or name not in ("index", "pick")
        },
    }
    if prior.radius is None:
        of_prior["fold_sizes"] = list(prior.fold_sizes)
    else:
        of_prior |= {
            "distance": certificate.terms.distance * prior.sigma,
            "sensitivity": prior.sensitivity,
            "radius": vars(prior.radius),
        }
    of_prior |= result.posterior.facts()
    if prior.family.name not in FAMILIES:
        of_prior["is_plain"] = prior.family.is_plain
    if result.distances is not None:
        of_prior["measured_sensitivity"] = float(result.distances[:, -1].max())
    return {
        "format": result.format,
        **described(certificate),
        "predictor": result._predictor.name if prior.family.has_width else "fixed",
        **_per_class(result),
        "prior": of_prior,
        "theorems": {
            name.removeprefix("theorem"): _theorem(result.theorems[name], family.name)
            if name in result.theorems
            else {"reason": _reason(prior) if result.config.is_plain or not prior.radius else _NOT_PLAIN}
            for name, family in THEOREM_FAMILIES.items()
        },
        "test_risk": result.test_risk,
        "seconds": result.seconds,
        "config": as_tables(result.config),
        "data": asdict(result.data),
        "frozen_weights_sha256": result.fingerprint,
    }


def _per_class(result: Result) -> Record:
    classes = [
        {
            "label": label,
            "bound": one.bound,
            "m": one.rule.m,
            "empirical_risk": one.risk.mean,
            "draws": one.risk.draws,
        }
        for label, one in result.per_class.items()
    ]
    return {"per_class": classes, "balanced_bound": result.certificate.balanced_bound} if classes else {}


def _reason(prior: Prior) -> str:
    """Why a theorem is missing."""
    return _NOT_GAUSSIAN if prior.radius else _NOT_STABLE if prior.grounds.leak is None else _MEASURED


def environment() -> Record:
    libraries = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scipy")
    versions = {"stable-priors": __version__, "python": platform.python_version()}
    device = {
        "platform": jax.default_backend(),
        "kind": jax.devices()[0].device_kind,
        "count": jax.device_count(),
    }
    return {"versions": versions | {name: version(name) for name in libraries}, "device": device}


def _theorem(certificate: Certificate, family: str) -> Record:
    rule: Any = certificate.rule
    kl, log_delta = certificate.terms.kl, certificate.log_delta
    stored = described(certificate) | {
        "epsilon": rule.epsilon,
        "prior": family,
        "terms": {"risk": certificate.risk_bound, **rule.gap_terms(kl, log_delta)},
        "printed_terms": rule.printed_terms(kl, math.log(certificate.delta)),
        "printed_grade": "order",
    }
    if isinstance(rule, Theorem4):
        stored["sharpened_bound"] = replace(certificate, rule=replace(rule, sharpened=True)).bound
    return stored

"""One certificate as plain data, and back. Nothing here imports JAX."""

import json
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from stable_priors.bounds.own import StoredRule
from stable_priors.bounds.rules import Terms
from stable_priors.bounds.table import rule_of
from stable_priors.certificate import Certificate, Ledger, Premise, Risk
from stable_priors.certificate.certificate import ClassRisk
from stable_priors.runs.migration import Record as Record
from stable_priors.settings.tables import CUSTOM

_PARTS: TypeAdapter[Any] = TypeAdapter(
    tuple[Terms, Risk, Ledger, tuple[Premise, ...], float | None, dict[str, Risk], tuple[ClassRisk, ...]]
)


def certificate_of(stored: Record) -> Certificate:
    """Rebuild a certificate from its parts. The stored bound is read only if its rule is a user's own."""
    terms, risk, ledger, *rest = _PARTS.validate_python(
        (
            {"kl": stored["kl"], "distance": stored["standardised_distance"]},
            {"mean": stored["empirical_risk"], "draws": stored["draws"]},
            {
                "delta": stored["delta"],
                "shares": stored["ledger"],
                "candidates": stored["union"],
                "runs": stored["monte_carlo_union"],
            },
            stored["assumptions"],
            stored["baseline"],
            stored.get("statistics", {}),
            [
                {"m": one["m"], "risk": {"mean": one["empirical_risk"], "draws": one["draws"]}}
                for one in stored.get("per_class", ())
            ],
        )
    )
    rule = stored["rule"]
    rule = (
        StoredRule(rule, stored["bound"], ledger.log_delta(rule["events"]))
        if "own" in rule
        else rule_of(rule)
    )
    return Certificate(rule, terms, risk, ledger, *rest)


def described(certificate: Certificate) -> Record:
    statistics = {name: asdict(one) for name, one in certificate.means.items()}
    rule = certificate.rule.described()
    earned = rule.get("earned", rule)
    return {
        "bound": certificate.bound,
        "grade": certificate.grade,
        "useless": certificate.useless,
        "baseline": certificate.baseline,
        "assumptions": [asdict(premise) for premise in certificate.premises],
        "delta": certificate.delta,
        "ledger": certificate.ledger.shares,
        "union": certificate.ledger.candidates,
        "monte_carlo_union": certificate.ledger.runs,
        "m": certificate.rule.m,
        "empirical_risk": certificate.risk.mean,
        "draws": certificate.risk.draws,
        **({"statistics": statistics} if statistics else {}),
        "kl": certificate.terms.kl,
        **({"leak": earned["leak"]} if "leak" in earned else {}),
        "standardised_distance": certificate.terms.distance,
        "rule": rule,
    }


def problem_of(config: Record) -> str:
    """What two runs must share for their bounds to be about the same risk, at the same confidence."""
    data = {name: value for name, value in config["data"].items() if name != "examples"}
    own_loss = config["model"]["loss"] == CUSTOM and config["model"]["name"]
    return json.dumps([data, own_loss, config["delta"]], sort_keys=True)

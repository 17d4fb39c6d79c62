"""A result in words, for a terminal and for a notebook."""

from html import escape
from typing import Any

from stable_priors._util.numbers import rounded_up
from stable_priors._util.text import printable
from stable_priors.certificate.premises import assumptions
from stable_priors.settings.tables import CUSTOM


def summary(result: Any) -> dict[str, str]:
    """Return the rows of a table that ends with the bound."""
    certificate, prior, choice, config = result.certificate, result.prior, result.choice, result.config
    rule, draws, distances = certificate.rule, certificate.risk.draws, result.distances
    family = prior.family.title or prior.family.name
    is_proved = any(one.id in ("proved-sensitivity", "shards") for one in certificate.premises)
    useless = f"; useless: {certificate.useless}" if certificate.useless else ""
    rows = {
        "model": f"{config.model.name}, features: {config.features.kind}",
        "prior": f"{config.prior.kind}, {family}" + (f", sigma {prior.sigma:.3g}" * prior.family.has_width),
        "options": ", ".join(f"{name} {value}" for name, value in config.recipe),
        "descent": choice.steps
        and f"steps {choice.steps}, step size {choice.learning_rate:g}, scale {choice.scale:.3g}",
        "candidates": f"{choice.candidates:,} in the grid, {certificate.ledger.candidates:,} paid for",
        "groups" if config.data.group else "examples": f"{rule.m:,}",
        "empirical risk": f"{certificate.risk.mean:.4f}" + (f" over {draws:,} draws" if draws else ", exact"),
        **{name: f"{one.mean:.4f}" for name, one in certificate.means.items()},
        "margin": hasattr(rule, "margin") and f"{rule.margin:.4g}, with c = {rule.c:.4f}",
        "log density ratio" if prior.family.has_width and not draws else "KL": f"{certificate.terms.kl:,.1f}",
        "leak": prior.grounds.leak is not None
        and f"{prior.grounds.leak:,.1f} over {prior.grounds.neighbours} folds",
        "sensitivity": prior.sensitivity is not None
        and f"{prior.sensitivity:.4g} ({'proved' if is_proved else 'not proved'})",
        "worst neighbour": distances is not None
        and f"{distances[:, -1].max():.4g} of {len(distances)} tried",
        "distance to the centre": prior.radius and f"{certificate.terms.distance:.1f} sigma",
        "epsilon (D_inf)": hasattr(rule, "epsilon") and f"{rule.epsilon:.4g}",
        "rule": config.rule and rule.name,
        "test risk": result.test_risk is not None and f"{result.test_risk:.4f}",
        "seconds": f"{sum(result.seconds.values()):.0f}",
        **{
            f"class {label!r}": f"{rounded_up(one.bound)}, from {one.risk.mean:.4f} on {one.rule.m:,} rows"
            for label, one in result.per_class.items()
        },
        "balanced error": certificate.classes and rounded_up(certificate.balanced_bound),
        config.tune_for or "bound": f"{rounded_up(certificate.bound)} ({certificate.grade}{useless})",
    }
    return {printable(name): printable(text) for name, text in rows.items() if text}


def guarantee(result: Any) -> str:
    """Say in one sentence what is guaranteed, about which predictor, and assuming what."""
    certificate = result.certificate
    is_own = result.config.model.loss == CUSTOM
    predictor, risk = ("predictor", "expected loss") if is_own else ("classifier", "error rate")
    draws = (
        " and the Monte Carlo draws"
        if certificate.risk.draws
        else " and the draw" * result.prior.family.has_width
    )
    which = result._predictor.remark(result.posterior, certificate.rule)
    draws += "" if result.prior.grounds.leak is None else " and the releases' noise"
    counted = "groups" if result.config.data.group else "examples"
    claim = (
        f"with probability at least {1 - certificate.delta:.10g} over the {certificate.rule.m:,} {counted}"
        f"{draws}, the {predictor} {which} has a true {risk} of at most {rounded_up(certificate.bound)}"
    )
    claim += ", and each class's bound holds too" * bool(certificate.classes)
    assumed = assumptions(certificate.premises)
    opening = "Certified" if certificate.grade == "certified" else "An estimate, not a certificate"
    useless = f", but useless ({certificate.useless})" if certificate.useless else ""
    return printable(f"{opening}{useless}: {claim}, assuming that {assumed}.")


def as_html(result: Any) -> str:
    rows = summary(result) | {
        name: f"{rounded_up(one.bound)} ({one.grade}{', useless' * bool(one.useless)})"
        for name, one in result.theorems.items()
    }
    cells = "".join(f"<tr><th>{escape(name)}</th><td>{escape(text)}</td></tr>" for name, text in rows.items())
    return f"<table>{cells}</table><p>{escape(guarantee(result))}</p>"

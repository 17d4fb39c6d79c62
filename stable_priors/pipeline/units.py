"""A named loss's certificate in the target's units, and in words."""

from stable_priors._util.numbers import rounded_up
from stable_priors._util.optional import known
from stable_priors.certificate import Certificate
from stable_priors.settings.tables import ModelSettings

_ERRORS = {"absolute": "mean absolute error", "squared": "root mean squared error"}


def as_error(risk: float, model: ModelSettings) -> float:
    """Return the mean, or the root mean square, of the capped errors whose loss has this mean."""
    return known(model.loss_cap) * risk ** (1 / known(model.power))


def error_name(model: ModelSettings) -> str:
    return f"{_ERRORS[model.loss]}, with each error capped at {model.loss_cap:,.12g}"


def rows_in_units(certificate: Certificate, model: ModelSettings) -> dict[str, str]:
    """The rows that a run's summary gains."""
    if not model.power:
        return {}
    baseline, bound = known(certificate.baseline), rounded_up(as_error(certificate.bound, model))
    return {
        "the median's own loss": f"{baseline:.4f}, or {as_error(baseline, model):,.4g} in the target's units",
        "bound in the target's units": f"{bound} ({error_name(model)})",
    }


def clause_in_units(certificate: Certificate, model: ModelSettings) -> str:
    """What follows the bound in the guarantee's sentence."""
    if not model.power:
        return ""
    bound = rounded_up(as_error(certificate.bound, model))
    return f", that is, a {error_name(model)}, of at most {bound} in the target's units"

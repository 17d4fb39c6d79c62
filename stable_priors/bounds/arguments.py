"""What each named argument of a public bound may be."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from stable_priors._util.meanings import with_arguments
from stable_priors.bounds.numerics import (
    check_count,
    check_log_probability,
    check_non_negative,
    check_positive,
    check_probability,
    check_unit,
)

FEWEST_EXAMPLES = 8  # Maurer's 2 sqrt(m) is proved from here on

P = ParamSpec("P")
T = TypeVar("T")

_LEAST_COUNT = {"m": FEWEST_EXAMPLES, "n": 1, "draws": 1, "errors": 0, "folds": 2}
_CHECKS: dict[str, Callable[..., None]] = {
    **{name: partial(check_count, least) for name, least in _LEAST_COUNT.items()},
    **dict.fromkeys(("q", "mean", "risk", "gibbs_risk", "rademacher"), check_unit),
    **dict.fromkeys(("log_eta", "log_prior_delta"), check_log_probability),
    **dict.fromkeys(("c", "kl", "mu", "distance", "sensitivity", "epsilon", "g"), check_non_negative),
    **dict.fromkeys(("alpha", "log_cover", "log_hypotheses", "log_moment", "leak"), check_non_negative),
    **dict.fromkeys(("beta", "d_inf", "transductive", "absolute", "diamond"), check_non_negative),
    "delta": check_probability,
    **dict.fromkeys(("sigma", "lam", "rate", "ratio"), check_positive),
}


def checked(formula: Callable[P, T]) -> Callable[P, T]:
    """Refuse a bad number by its argument's name, and run the formula on Python floats and ints."""
    signature = inspect.signature(formula)

    @wraps(formula)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        given = signature.bind(*args, **kwargs)
        for name, value in given.arguments.items():
            if name in _CHECKS and not (value is None and signature.parameters[name].default is None):
                _CHECKS[name](**{name: value})
                given.arguments[name] = int(value) if name in _LEAST_COUNT else float(value)
        result: Any = formula(*given.args, **given.kwargs)
        return float(result) if isinstance(result, float) else result  # type: ignore[return-value]

    run.__doc__ = with_arguments(formula)
    return run

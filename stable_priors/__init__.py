"""PAC-Bayes risk certificates with stable sample-dependent priors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from stable_priors import bounds, data, graphs, models, posterior, priors, reinforcement
    from stable_priors.api.certifying import certify
    from stable_priors.api.comparing import compare
    from stable_priors.api.holding_out import certify_hold_out
    from stable_priors.api.measuring import measure_stability
    from stable_priors.bounds.own import OwnRule as Rule
    from stable_priors.bounds.rules import Statistic, Terms
    from stable_priors.certificate import Certificate
    from stable_priors.checks.own import check_coverage
    from stable_priors.descent.public import descend
    from stable_priors.distributions.gaussian import Gaussian
    from stable_priors.evaluation.assessment import assess
    from stable_priors.evaluation.derandomising import derandomise
    from stable_priors.exports.writing import export
    from stable_priors.methods import learners
    from stable_priors.methods.finite import certify_finite
    from stable_priors.models.adapter import Model
    from stable_priors.pipeline.result import Result
    from stable_priors.posterior.families import PosteriorFamily
    from stable_priors.posterior.objectives import Objective
    from stable_priors.priors.kinds.own_fits import CrossFit, Split, Stable
    from stable_priors.priors.recipe import Recipe
    from stable_priors.report.figures.single import figure
    from stable_priors.report.training import plot_training
    from stable_priors.runs.folder import load
    from stable_priors.runs.verification import verify
    from stable_priors.settings.config import Config
    from stable_priors.sweeps.running import sweep
    from stable_priors.sweeps.table import load_sweep

# Imported on first use, so that the bounds and the command line's help do not wait for JAX.
_PACKAGES = ("bounds", "data", "graphs", "models", "posterior", "priors", "reinforcement")
_METHODS = ("learners",)
_HOMES = {
    "Certificate": "certificate",
    "Config": "settings.config",
    "CrossFit": "priors.kinds.own_fits",
    "Gaussian": "distributions.gaussian",
    "Model": "models.adapter",
    "Objective": "posterior.objectives",
    "PosteriorFamily": "posterior.families",
    "Recipe": "priors.recipe",
    "Result": "pipeline.result",
    "Rule": "bounds.own:OwnRule",
    "Split": "priors.kinds.own_fits",
    "Stable": "priors.kinds.own_fits",
    "Statistic": "bounds.rules",
    "Terms": "bounds.rules",
    "assess": "evaluation.assessment",
    "certify": "api.certifying",
    "certify_finite": "methods.finite",
    "certify_hold_out": "api.holding_out",
    "check_coverage": "checks.own",
    "compare": "api.comparing",
    "derandomise": "evaluation.derandomising",
    "descend": "descent.public",
    "export": "exports.writing",
    "figure": "report.figures.single",
    "load": "runs.folder",
    "load_sweep": "sweeps.table",
    "measure_stability": "api.measuring",
    "plot_training": "report.training",
    "sweep": "sweeps.running",
    "verify": "runs.verification",
}
__all__ = [
    "Certificate",
    "Config",
    "CrossFit",
    "Gaussian",
    "Model",
    "Objective",
    "PosteriorFamily",
    "Recipe",
    "Result",
    "Rule",
    "Split",
    "Stable",
    "Statistic",
    "Terms",
    "assess",
    "bounds",
    "certify",
    "certify_finite",
    "certify_hold_out",
    "check_coverage",
    "compare",
    "data",
    "derandomise",
    "descend",
    "export",
    "figure",
    "graphs",
    "learners",
    "load",
    "load_sweep",
    "measure_stability",
    "models",
    "plot_training",
    "posterior",
    "priors",
    "reinforcement",
    "sweep",
    "verify",
]

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"{__name__}.{name}")
        if name in _METHODS:
            return import_module(f"{__name__}.methods.{name}")
        if name in _HOMES:
            module, _, original = _HOMES[name].partition(":")
            return getattr(import_module(f"{__name__}.{module}"), original or name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

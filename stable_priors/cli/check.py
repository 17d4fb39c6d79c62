"""`stable-priors check`: the theorems against known answers."""

import json
from dataclasses import dataclass
from pathlib import Path

import tyro

from stable_priors.cli.options import require_writable, start_jax


@dataclass(frozen=True)
class Command:
    """Test the theorems where the true risk is known. Exit 1 on a violation or a missed control."""

    full: tyro.conf.FlagCreatePairsOff[bool] = False
    """Train on digits with the default settings, not a small configuration. Far slower."""
    only: tuple[str, ...] = ()
    """Run only these parts: population, coins, sampling, lemmas, sensitivities, radii, rates, digits, noise,
    trajectory, draws, margins, pac, regression, reinforcement, any_predictor, graphs, perturbation."""
    prior: str | None = None
    """Test only this prior's coverage: a kind, or your own as package.module:name."""
    rule: str | None = None
    """Or that of your own rule, likewise."""
    objective: str | None = None
    """Or with your own objective, likewise."""
    posterior: str | None = None
    """Or with your own family of posteriors, likewise."""
    repeats: int = 2000
    """Samples drawn for each problem with a known answer."""
    pipeline_repeats: int = 200
    """Samples drawn for each kind of prior or centre that is trained."""
    delta: float = 0.05
    """The confidence at which each bound is tested."""
    seed: int = 0
    """Fixes the problems and the samples."""
    json: Path | None = None
    """Also write the findings to this file."""
    distributed: tyro.conf.FlagCreatePairsOff[bool] = False
    """Share the repeats with the other hosts. Only the first prints and writes."""

    def run(self) -> int:
        from stable_priors.checks import PARTS, Plan, run_checks
        from stable_priors.checks.own import check_coverage
        from stable_priors.hosts import is_first_host
        from stable_priors.report.checks import print_report
        from stable_priors.report.progress import progress_bars

        plan = Plan(self.repeats, self.pipeline_repeats, self.full, self.delta, self.seed)
        require_writable("--json", self.json)
        own = {
            "prior": self.prior,
            "rule": self.rule,
            "objective": self.objective,
            "posterior": self.posterior,
        }
        if any(own.values()) and (self.only or self.full):
            raise ValueError("--only and --full are for the built-in checks, so leave them out")
        start_jax(self.distributed)
        with progress_bars():
            if any(own.values()):
                report = check_coverage(
                    **own, repeats=plan.pipeline_repeats, delta=plan.delta, seed=plan.seed
                )
            else:
                report = run_checks(plan, self.only or PARTS)
        if is_first_host():
            print_report(report)
            if self.json is not None:
                self.json.write_text(json.dumps(report.as_dict(), indent=2) + "\n", encoding="utf-8")
        return 0 if report.passed else 1

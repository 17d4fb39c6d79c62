"""`stable-priors verify`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from stable_priors.cli.options import use_compilation_cache


@dataclass(frozen=True)
class Command:
    """Check a run folder. Exit 0: it stands; 1: it does not; 3: the prior or a few predictions differ here.

    With 3 it prints the bound that this machine vouches for instead, if there is one.
    """

    folder: tyro.conf.Positional[Path]
    """The run folder."""
    data: str | None = None
    """The data that the run used; by default, the one that it names."""
    label: str | None = None
    """The column of a table that holds the labels; by default, the one that the run names."""
    model: str | None = None
    """A user's own model, as package.module:factory. Nothing that the folder names is imported."""
    prior: str | None = None
    """A user's own prior, likewise."""
    rule: str | None = None
    """A user's own rule, likewise."""
    posterior: str | None = None
    """A user's own family of posteriors, likewise."""

    def run(self) -> int:
        from stable_priors.report.progress import progress_bars
        from stable_priors.report.run import verdict_report
        from stable_priors.report.terminal import plain_console
        from stable_priors.runs.verification import verify

        use_compilation_cache()
        with progress_bars():
            verdict = verify(
                self.folder,
                data=self.data,
                label=self.label,
                model=self.model,
                prior=self.prior,
                rule=self.rule,
                posterior=self.posterior,
            )
        plain_console().print(verdict_report(verdict))
        return verdict.status

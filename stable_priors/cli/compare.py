"""`stable-priors compare`."""

from dataclasses import dataclass
from pathlib import Path

from stable_priors.cli.options import Options, start_jax
from stable_priors.settings.tables import Predictor, TheoremName


@dataclass(frozen=True)
class Command(Options):
    """Bound one problem under every kind of prior, and by the hold-out bound."""

    priors: tuple[str, ...] | None = None
    """Kinds of prior, or package.module:factory; every kind by default. The hold-out row is always added."""
    predictor: Predictor | None = None
    """What each kind certifies. A kind whose rule does not cover it has no bound."""
    tune_for: TheoremName | None = None
    """Report this theorem for each stable prior, and tune for it."""
    delta: float | None = None
    """The probability that each row's bound is allowed to be wrong; 0.05 by default."""
    out: Path | None = None
    """Write compare.csv, compare.pdf and compare.png in this folder."""

    def run(self) -> int:
        config = self.settings(predictor=self.predictor, tune_for=self.tune_for, delta=self.delta)

        from stable_priors.api.comparing import compare
        from stable_priors.data.datasets import load_dataset
        from stable_priors.hosts import is_first_host
        from stable_priors.report.comparison import comparison_report
        from stable_priors.report.progress import progress_bars
        from stable_priors.report.terminal import plain_console

        start_jax(self.distributed)
        data = load_dataset(str(config.data.source), config.data)
        with progress_bars():
            table = compare(
                None,
                data.x,
                data.y,
                priors=self.priors,
                groups=data.groups,
                test=data.test,
                config=config,
                out=self.out,
            )
        console = plain_console(quiet=not is_first_host())
        console.print(comparison_report(table))
        console.print(
            f"CSV and figure: {str(self.out)!r}" if self.out else "--out DIR writes the CSV and the figure.",
            soft_wrap=True,
        )
        return 0

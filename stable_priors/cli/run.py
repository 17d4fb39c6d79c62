"""`stable-priors run`."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from stable_priors._util.text import printable
from stable_priors.cli.options import Options, start_jax
from stable_priors.settings.tables import Predictor, TheoremName


@dataclass(frozen=True)
class Command(Options):
    """Train a prior and a posterior, certify the posterior, and write a run folder."""

    prior: str | None = None
    """proved, measured, trajectory, cross-fit, split, fold-mixture, data-free, shards, laplace, grid,
    compression, hold-out or package.module:name. By default, proved for linear, split for binary, or else
    trajectory or cross-fit."""
    predictor: Predictor | None = None
    """Fresh weights for each input (the default), one fixed network, or the posterior's mean."""
    per_class: bool = False
    """Bound each class's error and the balanced error too."""
    tune_for: TheoremName | None = None
    """Make this theorem the headline, and tune prior and posterior for it."""
    delta: float | None = None
    """The probability that the bound is allowed to be wrong; 0.05 by default."""
    out: Path | None = None
    """The run folder; by default a new one under runs/."""

    def run(self) -> int:
        config = self.settings(
            **{"prior.kind": self.prior},
            predictor=self.predictor,
            per_class=self.per_class or None,
            tune_for=self.tune_for,
            delta=self.delta,
        )

        from stable_priors.data.datasets import load_dataset
        from stable_priors.hosts import is_first_host
        from stable_priors.pipeline.request import Request
        from stable_priors.pipeline.user_code import gather
        from stable_priors.report.progress import progress_bars
        from stable_priors.report.run import remarks_on_reading, run_report
        from stable_priors.report.siblings import cost_of_choosing
        from stable_priors.report.terminal import plain_console
        from stable_priors.runs.resuming import run_into
        from stable_priors.runs.siblings import siblings

        start_jax(self.distributed)
        source = str(config.data.source)
        data = load_dataset(source, config.data)
        request = Request.of(*gather(config), data.x, data.y, data.test, data.groups)
        # A user's code may have changed since the last run, so it gets a new folder each time.
        tag = request.key or uuid.uuid4().hex
        out = self.out or Path(
            "runs", f"{Path(source).stem[:40]}-{config.model.name.rpartition(':')[2]}-{tag[:8]}"
        )
        with progress_bars():
            result = run_into(out, request)
        console = plain_console(quiet=not is_first_host())
        console.print(printable(f"Run folder: {out}"), soft_wrap=True)
        for remark in remarks_on_reading(data, result):
            console.print(printable(remark))
        console.print(run_report(result))
        if others := siblings(out):
            console.print(printable(cost_of_choosing(others)))
        return 0

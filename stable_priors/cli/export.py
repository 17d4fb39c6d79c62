"""`stable-priors export`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from stable_priors._util.text import printable
from stable_priors.cli.options import use_compilation_cache


@dataclass(frozen=True)
class Command:
    """Write a fixed predictor's weights, program and certificate, to run without this package."""

    folder: tyro.conf.Positional[Path]
    """The run folder."""
    out: Path
    """The folder to write, which must be new or empty."""
    data: str | None = None
    """Rows to check the program on, beside the made-up ones: anything that `predict` reads."""
    model: str | None = None
    """A user's own model, as package.module:name. Nothing that the folder names is imported."""

    def run(self) -> int:
        from stable_priors.exports.writing import export
        from stable_priors.pipeline.summary import guarantee
        from stable_priors.report.progress import progress_bars
        from stable_priors.runs.opening import new_rows, open_run

        use_compilation_cache()
        with progress_bars():
            result = open_run(self.folder, self.model)
            x = new_rows(result, self.data).x if self.data else None
            check = export(result, self.out, x=x)["export"]["check"]
        print(printable(f"Export: {self.out}"))
        print(guarantee(result))
        print(
            f"On this {check['platform'].upper()}, its program gives the run's prediction for "
            f"{check['rows'] - check['ties']:,} of {check['rows']:,} rows tried."
            + (" The rest are ties, to within rounding." if check["ties"] else "")
        )
        return 0

"""`stable-priors predict`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from stable_priors._util.text import printable
from stable_priors.cli.options import assignment, use_compilation_cache
from stable_priors.runs.destination import require_new_file
from stable_priors.runs.publishing import new_file


@dataclass(frozen=True)
class Command:
    """Label a file with the predictor that a run certified. A random one draws afresh for each row."""

    folder: tyro.conf.Positional[Path]
    """The run folder."""
    data: str
    """Anything that `run` reads, with or without its labels."""
    out: Path
    """The .csv file to write, which must not exist."""
    label: str | None = None
    """The column of labels to leave out, where columns are matched by position; by default, the run's."""
    keep: tyro.conf.UseAppendAction[tuple[str, ...]] = ()
    """A column to copy beside the predictions, such as an id. May be repeated."""
    test: bool = False
    """Label the test part of a data set that has one."""
    model: str | None = None
    """A user's own model, as package.module:name. Nothing that the folder names is imported."""
    posterior: str | None = None
    """A user's own family of posteriors, likewise."""
    set: tyro.conf.UseAppendAction[tuple[str, ...]] = ()
    """How this file is written, if not as the run's was, such as data.encoding=utf-8. May be repeated."""

    def run(self) -> int:
        if self.out.suffix.lower() != ".csv":
            raise ValueError(f"--out needs a name that ends in .csv, got {str(self.out)!r}")
        require_new_file(self.out)

        from stable_priors.report.predictions import kept_columns, write_predictions
        from stable_priors.report.progress import progress_bars
        from stable_priors.runs.opening import for_file, new_rows, open_run

        use_compilation_cache()
        settings = dict(map(assignment, self.set)) | ({"data.label": self.label} if self.label else {})
        with progress_bars():
            result = for_file(open_run(self.folder, self.model, posterior=self.posterior), settings)
            rows = new_rows(result, self.data, self.test)
            kept = kept_columns(rows, self.keep)
            predictions = result.predict(rows.x)
        with new_file(self.out) as file:
            write_predictions(file, predictions, rows.places, kept)
        print(printable(f"Predictions: {self.out} ({len(predictions):,} in all)"))
        if not result._certified.is_fixed:
            print("The predictor is random: it drew fresh weights for each row, and will differ next time.")
        return 0

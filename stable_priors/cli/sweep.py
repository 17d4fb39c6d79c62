"""`stable-priors sweep`."""

import re
from dataclasses import dataclass
from pathlib import Path

import tyro

from stable_priors.cli.options import use_compilation_cache


@dataclass(frozen=True)
class Command:
    """Certify every point of a grid of settings. The same command resumes, and tries failed points again."""

    file: tyro.conf.Positional[Path]
    """A TOML file of settings, whose [sweep] table gives a list for each one that varies."""
    out: Path
    """The sweep's folder."""
    shard: str = "0/1"
    """I/N: run only part I of N, counted from 0. All the parts share the folder."""

    def run(self) -> int:
        if not (shard := re.fullmatch(r"(\d+)/(\d+)", self.shard)):
            raise ValueError(f"--shard must be I/N with I from 0 to N - 1, got {self.shard!r}")

        from stable_priors.report.progress import progress_bars
        from stable_priors.report.sweep import sweep_report
        from stable_priors.report.terminal import plain_console
        from stable_priors.sweeps.running import sweep

        use_compilation_cache()
        with progress_bars():
            table = sweep(self.file, self.out, shard=(int(shard[1]), int(shard[2])))
        console = plain_console(soft_wrap=True)
        console.print(f"Sweep folder: {str(self.out)!r}")
        console.print(sweep_report(table))
        return int((table.status[table.attrs["shard"]] == "failed").any())

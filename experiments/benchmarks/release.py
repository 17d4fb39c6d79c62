"""A default run, against the same command of the first release, which is taken from the clone's history."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

from experiments.benchmarks.timing import Timing, clock

COMMIT = "49a37f3"
ROOT = Path(__file__).parents[2]
TIE = 1e-4  # bounds are shown to four places


def compared(data: str) -> tuple[Timing, Timing]:
    """Return our time and the release's. Ours fails if its bound is looser."""
    with tempfile.TemporaryDirectory() as name:
        archive, released = Path(name, "package.tar"), Path(name, "released")
        try:
            line = ["git", "archive", "--output", str(archive), COMMIT, "stable_priors"]
            subprocess.run(line, cwd=ROOT, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            return Timing(0.0, note=f"skipped: it needs a clone that has {COMMIT}"), Timing(0.0)
        with tarfile.open(archive) as files:
            files.extractall(released, filter="data")
        (theirs, loosest), (ours, bound) = _run(released, data), _run(ROOT, data)
    return replace(ours, note=f"{bound:.4f}, against {loosest:.4f}", failed=bound > loosest + TIE), theirs


def _run(root: Path, data: str) -> tuple[Timing, float]:
    """Time the whole process with an empty compilation cache. `python -m` imports from its own folder."""
    with tempfile.TemporaryDirectory() as name:
        out, empty = Path(name, "run"), {"JAX_COMPILATION_CACHE_DIR": str(Path(name, "cache"))}
        line = [sys.executable, "-m", "stable_priors", "run", "--data", data, "--out", str(out)]
        start = clock()
        subprocess.run(line, cwd=root, env=os.environ | empty, check=True, capture_output=True)
        return Timing(clock() - start), json.loads((out / "certificate.json").read_text())["bound"]

"""The other tests switch XLA's optimisation off. Here the CPU fast paths are tested as users run them."""

import os
import subprocess
import sys
from pathlib import Path

COMPARISONS = [
    "test_normals.py",
    "test_risk.py",
    "models/test_convolutions.py",
    "models/test_noise.py",
    "models/test_winograd.py",
    "stability/test_retrain.py",
]


def test_the_fast_paths_hold_with_optimisation_on(tmp_path):
    as_users = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0", "XLA_FLAGS": ""}
    files = [str(Path(__file__).parent / name) for name in COMPARISONS]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}",
        *files,
    ]
    done = subprocess.run(command, env=as_users, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-4000:]

"""Most test problems are tiny, so their time goes on tracing and compiling.

Workers and other subprocesses inherit these variables.
"""

import gc
import os
from contextlib import contextmanager
from importlib.metadata import version

import pytest

COMPILER = ["--xla_cpu_parallel_codegen_split_count=1"]  # no core is free to take another part
if version("jaxlib").startswith("0.10."):  # it still has an older code generator, which is quicker
    COMPILER += ["--xla_cpu_use_fusion_emitters=false"]
# Keep the memory that is freed, and take more in huge pages. A process reads these only as it starts.
MALLOC = ["hugetlb=1", "arena_max=1", "tcache_count=1000"]
MALLOC += [f"top_pad={2**26}", f"mmap_threshold={2**25}", f"trim_threshold={2**28}"]
LONGEST = ("test_devices.py", "test_fast_paths.py")

os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("JAX_NUMPY_DTYPE_PROMOTION", "strict")
os.environ.setdefault("XLA_FLAGS", " ".join(COMPILER))
os.environ.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{setting}" for setting in MALLOC))
gc.set_threshold(100_000, 50, 100)  # most of what tracing makes stays in JAX's caches

# XLA and BLAS start a thread for each core that they may use, so each worker keeps to cores of its own.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) % workers :: workers] or cores)

import jax  # noqa: E402 (it reads all of the above)

from stable_priors._runtime.memory import make_room_for_programs  # noqa: E402
from stable_priors.evaluation import risk  # noqa: E402


def pytest_collection_modifyitems(items):
    """Work is stolen from the end of a queue, so the longest go first, where they are never split or last."""
    items.sort(key=lambda item: item.path.name not in LONGEST)


@pytest.fixture(autouse=True, scope="session")
def compilation_cache(tmp_path_factory, worker_id):
    """Share compiled programs among the workers, and keep them out of the user's home."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base if worker_id == "master" else base.parent) / "compiled")
    for name, value in {"compilation_cache_dir": folder, "persistent_cache_min_compile_time_secs": 0}.items():
        jax.config.update(f"jax_{name}", value)
        os.environ[f"JAX_{name.upper()}"] = str(value)


@contextmanager
def optimising():
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", False)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture
def optimised():
    """Optimise what the test compiles, as for users. It pays where there is much arithmetic."""
    with optimising():
        yield


@pytest.fixture(autouse=True, scope="session")
def optimised_monte_carlo():
    """Compile Monte Carlo as for users in every test. Its programs are short, and most tests share them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(risk, "_total", optimising()(risk._total))
        yield


@pytest.fixture(autouse=True, scope="module")
def room_for_programs():
    make_room_for_programs()

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from matplotlib.image import imread

from stable_priors.cli import main
from stable_priors.report.figures.single import figure
from stable_priors.sweeps.folder import SweepFolder
from stable_priors.sweeps.grid import Grid
from tests.report.made_up import made_up

WITHOUT_JAX = "import sys; sys.modules['jax'] = None; from stable_priors.cli import main; sys.exit(main())"
HEARS_CTRL_C = "import signal; signal.signal(2, signal.default_int_handler); "  # a background job does not
TWO_CORES = "import joblib; joblib.cpu_count = lambda: 2; " + WITHOUT_JAX
SLOW_WORKERS = """
import pathlib, sys, time
if "--process-name" in sys.orig_argv:
    time.sleep(1)
    pathlib.Path(__file__).with_name("starting").touch()
    time.sleep(30)
"""


def store(folder, axes, **absent):
    """Write a sweep as it is committed: its manifest and its table."""
    SweepFolder.claim(folder, Grid.read({"data": {"source": "../../$a$.npz"}, "sweep": axes}), {}, {})
    (folder / "points").rmdir()
    made_up(axes, **absent).to_csv(folder / "results.csv", index=False)


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_command_draws_without_jax_and_only_under_the_folder(tmp_path):
    axes = {"prior.kind": ["proved", "split", "measured"]}
    store(tmp_path / "results/kinds", axes, missing=[0], failed=[2], error="no\x1b[2J")
    before = files(tmp_path)
    command = [sys.executable, "-c", WITHOUT_JAX, "figures", tmp_path / "results", "--venue", "icml2024"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.splitlines()[1:] == [
        "  missing: kind = proved",
        r"  failed: kind = measured: no\x1b[2J",
    ]

    names = ("bounds.tex", "side-by-side.pdf", "side-by-side.png", "test-risk.pdf", "test-risk.png")
    assert files(tmp_path) - before == {f"results/figures/kinds/{name}" for name in names}
    out = tmp_path / "results/figures/kinds"
    assert imread(out / "side-by-side.png").shape[1] == 6.75 * 300  # ICML's text width, in inches
    assert b"/Type3" not in (out / "side-by-side.pdf").read_bytes()


def test_the_flags_write_what_the_function_returns(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "")  # the command sets it, and later tests must not inherit that
    store(tmp_path, {"prior.kind": ["proved", "split"]})
    flags = ["--title", "$5$", "--footnote", "", "--names", "split", "ours_1", "test risk", ""]
    assert main(["figures", str(tmp_path), *flags]) == 0
    assert r"ours\_1 & certified" in (tmp_path / "figures/bounds.tex").read_text()
    drawn = figure(
        tmp_path, "side-by-side", title="$5$", footnote="", names={"split": "ours_1", "test risk": ""}
    )
    drawn.savefig(tmp_path / "mine.png")
    assert (tmp_path / "mine.png").read_bytes() == (tmp_path / "figures/side-by-side.png").read_bytes()


def test_the_function_needs_no_jax(tmp_path):
    store(tmp_path, {"seed": [0]})
    code = "import sys; sys.modules['jax'] = None; from stable_priors.report.figures.single import figure; "
    code += "print(len(figure(sys.argv[1], 'side-by-side').axes))"
    ran = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("2\n", "")


def test_ctrl_c_while_workers_start_prints_one_line(tmp_path):
    for name in "ab":
        store(tmp_path / name, {"prior.steps": [0, 1]})
    (tmp_path / "sitecustomize.py").write_text(SLOW_WORKERS)
    command = [sys.executable, "-c", HEARS_CTRL_C + TWO_CORES, "figures", tmp_path]
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.getcwd()}"}
    options = {"env": environment, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **options) as running:
        while running.poll() is None and not (tmp_path / "starting").exists():
            time.sleep(0.05)
        os.killpg(running.pid, signal.SIGINT)  # as a terminal does
        assert running.communicate(timeout=60)[1] == "stable-priors: interrupted\n"
    assert running.returncode == 130


def test_results_with_nothing_to_draw_say_so(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setenv("PYTHONSAFEPATH", "")  # the command sets it, and later tests must not inherit that
    store(tmp_path, {"prior.steps": [0, 1]}, missing=[0, 1])
    (tmp_path / "check.json").write_text(json.dumps({"passed": True, "findings": {}}))
    assert main(["figures", str(tmp_path)]) == 0
    assert files(tmp_path / "figures") == {"bounds.tex"}
    said = capsys.readouterr().out
    assert all(part in said for part in ("missing: steps = 0", "missing: steps = 1", "no coverage findings"))


def test_workers_import_nothing_from_the_current_folder(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "check.json").write_text(json.dumps({"passed": True, "findings": {}}))
    (tmp_path / "joblib.py").write_text("open('imported', 'w')")
    command = [sys.executable, "-P", "-c", TWO_CORES, "figures", "."]  # -P: as the installed command runs
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert not (tmp_path / "imported").exists()
    assert ran.returncode == 0


def test_a_made_up_status_does_not_reach_latex(tmp_path, capsys):
    store(tmp_path, {"seed": [0]}, missing=[0])
    table = tmp_path / "results.csv"
    table.write_text(table.read_text().replace("missing", r"\input{other}"))
    assert main(["figures", str(tmp_path)]) == 2
    assert "status" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("absent", "no folder"), ("empty", "no sweep.json"), ("check", "check --json"), ("link", "leads out")],
)
def test_refusals_come_before_any_writing(tmp_path, capsys, fault, cause):
    folder = tmp_path / "results"
    if fault != "absent":
        folder.mkdir()
    if fault in ("check", "link"):
        store(folder, {"seed": [0]})
    if fault == "check":
        (folder / "check.json").write_text('{"findings": {"coins": [{"violations": 1}]}}')
    if fault == "link":
        (folder / "figures").symlink_to(tmp_path)
    before = files(tmp_path)
    assert main(["figures", str(folder)]) == 2
    assert cause in capsys.readouterr().err
    assert files(tmp_path) == before

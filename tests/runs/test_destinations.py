"""Where a run or a sweep can be written. A stored run stands in for training."""

import errno
import json
import os
import shutil
import signal
import tempfile
import time
import weakref
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import tensorstore

import stable_priors as sp
from stable_priors import hosts
from stable_priors._util.atomic import whole_file
from stable_priors.cli import main
from stable_priors.runs import folder as folders
from stable_priors.runs import resuming
from stable_priors.runs.destination import writable_folder
from stable_priors.runs.publishing import INSIDE, finish, whole_folder
from stable_priors.sweeps.folder import SweepFolder
from stable_priors.sweeps.grid import Grid
from tests.small import blobs, certify

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = {"certificate.json", "config.toml", "distances.npy", "features.npz", "posterior", "prior"}
NAMES = {
    "patterns": "a[1] {b,c} *? **",
    "url": "a%20b%zz#c?d=e&f|g",
    "backslash": "a\\b",
    "blanks": " a\nb\t ",
    "non-ascii": "données 実験 🙂",
    "not-utf-8": os.fsdecode(b"caf\xe9"),
    "long": "é" * 127 + "x",
    "reserved": "a.orbax-checkpoint-tmp-1.__lock",
    "tilde": "~",
}
RUN = ["run", "--data", str(FIXTURES / "blobs.npz")]


@pytest.fixture(scope="module")
def result():
    return sp.load(FIXTURES / "run-format-1")


@pytest.fixture(autouse=True)
def trainings(result, tmp_path, monkeypatch):
    """The requests that were trained."""
    requests = []
    monkeypatch.setattr(resuming, "run_pipeline", lambda request: requests.append(request) or result)
    monkeypatch.chdir(tmp_path)
    return requests


def during_training(monkeypatch, event):
    train = resuming.run_pipeline

    def eventful(request):
        monkeypatch.setattr(resuming, "run_pipeline", train)
        event()
        return train(request)

    monkeypatch.setattr(resuming, "run_pipeline", eventful)


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def make_read_only(monkeypatch, folder):
    """Permissions do not bind root, so refuse new entries of `folder` as the system would."""
    folder, mkdir, open_ = Path(folder).resolve(), os.mkdir, os.open

    def guarded(call):
        def guard(path, *arguments, **options):
            path_ = Path(path).absolute()
            unnamed = call is open_ and path_ == folder and arguments[0] & os.O_RDWR
            if "dir_fd" not in options and (unnamed or (path_.parent == folder and not path_.exists())):
                failing(errno.EROFS)()
            return call(path, *arguments, **options)

        return guard

    monkeypatch.setattr(os, "mkdir", guarded(mkdir))
    monkeypatch.setattr(os, "open", guarded(open_))


def claim(path, seeds=(0, 1)):
    return SweepFolder.claim(Path(path), Grid.read({"sweep": {"seed": list(seeds)}}), [], {})


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def one_line(capsys):
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_any_name_holds_a_run_and_its_parent_may_have_one_too(name, result, trainings):
    out = Path(name, name)
    certify(out=out)
    np.testing.assert_equal(vars(certify(out=out).posterior), vars(result.posterior))
    assert len(trainings) == 1
    assert (os.listdir(name), set(os.listdir(out))) == ([name], FILES)


def test_a_stored_run_verifies_after_it_is_copied_under_every_name():
    data = np.load(FIXTURES / "blobs.npz")
    copy = shutil.copytree(FIXTURES / "run-format-1", Path(*NAMES.values()))
    assert sp.verify(copy, data["x"], data["y"]).status == 0


def test_the_temporary_folder_may_have_any_name(result, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(writable_folder(tmp_path / "job[1]")))
    certify(out="run")
    assert sp.load("run").certificate == result.certificate


def test_the_default_folder_takes_the_name_of_a_file_with_brackets(result):
    cases = FIXTURES / "cases"
    assert main(["run", "--data", str(cases / "data[1].csv"), "--label", "outcome"]) == 0
    (out,) = Path("runs").iterdir()
    assert sp.load(out).certificate == result.certificate


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_any_name_holds_a_sweep(name):
    claim(Path(name, name)).write(1, {"status": "failed", "error": "none"})
    assert list(sp.load_sweep(Path(name, name)).status) == ["missing", "failed"]


@pytest.mark.parametrize("name", [*NAMES.values(), "*", "a"], ids=[*NAMES, "star", "prefix"])
def test_a_file_of_any_name_clears_its_own_drafts_and_no_others(name):
    with whole_file(Path("a.b")) as other, whole_file(Path(name)) as slow:
        other.write(b"other")
        slow.write(b"slow")
        with whole_file(Path(name)) as quick:
            quick.write(b"quick")
    assert contents(".") == {Path("a.b"): b"other", Path(name): b"quick"}


@pytest.mark.parametrize("kind", ["current", "mount point", "link", "made meanwhile"])
def test_an_empty_folder_is_filled_in_place(kind, result, tmp_path, monkeypatch):
    real, out = tmp_path / "real", {"current": ".", "link": "link"}.get(kind, "real")
    if kind == "made meanwhile":
        during_training(monkeypatch, lambda: real.mkdir() or (real / "log.txt").touch())
    else:
        (real / "lost+found" if kind == "mount point" else real).mkdir(parents=True)
        Path("link").symlink_to(real)
        make_read_only(monkeypatch, tmp_path)
    before = real.exists() and real.stat().st_ino
    monkeypatch.chdir(real if kind == "current" else tmp_path)
    certify(out=out)
    assert before in (False, real.stat().st_ino)
    assert set(os.listdir(out)) - {"lost+found", "log.txt"} == FILES
    assert sp.load(out).certificate == result.certificate


def test_a_link_to_a_folder_that_is_not_there_yet_is_followed():
    Path("link").symlink_to("later/run")
    certify(out="link")
    assert set(os.listdir("later/run")) == FILES


@pytest.mark.parametrize(
    "out",
    ["locked", "locked/run", "locked/a/run", "file", "file/run", "loop", "x" * 256, ("x" * 99 + "/") * 40],
    ids=lambda out: out[:12] + str(len(out)),
)
def test_a_place_that_cannot_hold_a_run_is_refused_before_training(out, trainings, monkeypatch, capsys):
    Path("locked").mkdir()
    Path("file").touch()
    Path("loop").symlink_to("loop")
    make_read_only(monkeypatch, "locked")
    assert main([*RUN, "--out", out]) == 2
    assert repr(str(Path(out))) in one_line(capsys)
    assert not trainings


def test_a_sweep_that_cannot_keep_its_points_is_refused(monkeypatch):
    claim("out")
    make_read_only(monkeypatch, "out/points")
    with pytest.raises(ValueError, match="cannot write to"):
        claim("out")


@pytest.mark.parametrize("address", ["gs://bucket/run", Path("gs://bucket/run"), "gs://", "S3://bucket"])
@pytest.mark.parametrize(
    "use", [lambda out: certify(out=out), claim, writable_folder, sp.load, sp.verify, sp.load_sweep]
)
def test_an_address_is_refused(use, address, trainings):
    with pytest.raises(ValueError, match=":// addresses are not supported"):
        use(address)
    assert (trainings, os.listdir()) == ([], [])


def test_a_local_folder_that_looks_like_an_address_works_by_its_absolute_path(tmp_path):
    certify(out=tmp_path / "gs:" / "run")
    assert set(os.listdir("gs:/run")) == FILES


def test_a_run_that_does_not_read_back_is_not_published(result, monkeypatch):
    restore = folders.read_checkpoint
    monkeypatch.setattr(folders, "read_checkpoint", lambda path: jax.tree.map(np.zeros_like, restore(path)))
    with pytest.raises(ValueError, match="does not read back"):
        folders.save(result, Path("run"), None)
    assert os.listdir() == []


@pytest.mark.parametrize(
    "change",
    [{"bound": 0.01}, {"kl": 0.5}, {"test_risk": 0.0}, {"files": None}, {"record_sha256": None}],
    ids=lambda change: next(iter(change)),
)
def test_a_rerun_does_not_repeat_an_edited_record(change, capsys):
    assert main([*RUN, "--out", "run"]) == 0
    record = Path("run/certificate.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    capsys.readouterr()
    assert main([*RUN, "--out", "run"]) == 2
    said = capsys.readouterr()
    assert not said.out
    assert "certificate.json is not as it was saved" in said.err


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes() + b" ")])
def test_a_rerun_notices_damage_to_any_file_and_leaves_it_alone(damage, trainings):
    certify(out="run")
    for path, content in contents("run").items():
        if path.name != "certificate.json":
            damage(path)
            damaged = contents("run")
            with pytest.raises(ValueError, match=f"{path.name} is not as it was saved"):
                certify(out="run")
            assert contents("run") == damaged
            path.write_bytes(content)
    assert len(trainings) == 1


@pytest.mark.parametrize("exists", [False, True])
def test_a_run_that_loses_its_folder_to_another_is_kept_beside_it(exists, result, monkeypatch, capsys):
    if exists:
        Path("run").mkdir()
    during_training(monkeypatch, lambda: folders.save(replace(result, test_risk=0.5), Path("run"), "other"))
    assert main([*RUN, "--out", "run"]) == 2
    (kept,) = Path.cwd().glob("run-*")
    assert f"(another run has taken it); this run is in {str(kept)!r}" in one_line(capsys)
    assert (sp.load("run").test_risk, sp.load(kept).test_risk) == (0.5, result.test_risk)
    assert set(os.listdir("run")) == FILES


def test_a_run_whose_disk_goes_read_only_is_kept_among_the_temporary_files(result, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(writable_folder("temporary")))
    during_training(monkeypatch, lambda: make_read_only(monkeypatch, "disk"))
    with pytest.raises(OSError, match=r"Read-only.*this run is in"):
        certify(out="disk/run")
    (kept,) = Path("temporary").iterdir()
    assert sp.load(kept).certificate == result.certificate


def test_a_failure_inside_orbax_is_raised_and_not_logged(result, monkeypatch, caplog):
    monkeypatch.setattr(tensorstore, "open", failing(errno.ENOSPC))
    with pytest.raises(OSError, match="No space"):
        folders.save(result, Path("run"), None)
    assert (caplog.text, os.listdir()) == ("", [])


def test_a_file_that_appears_meanwhile_is_not_overwritten(monkeypatch):
    Path("run").mkdir()
    during_training(monkeypatch, lambda: Path("run/config.toml").write_text("mine"))
    with pytest.raises(OSError, match="this run is in"):
        certify(out="run")
    assert contents("run") == {Path("run/config.toml"): b"mine"}


@pytest.mark.parametrize("moved", [0, 3, 5])
def test_a_run_that_is_killed_while_it_moves_in_is_not_trained_again(moved, result, trainings, monkeypatch):
    out, rename = writable_folder("run"), os.rename

    def mortal(source, target):
        if Path(target).parent == out and len(os.listdir(out)) > moved:
            raise SystemExit
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "rename", mortal)
        certify(out=out)
    assert not (out / "certificate.json").exists()
    assert certify(out=out).certificate == result.certificate
    assert (len(trainings), set(os.listdir(out))) == (1, FILES)


def test_a_draft_that_is_chosen_too_late_moves_nothing(tmp_path, monkeypatch):
    rename = os.rename

    def overtaken(source, target):
        (tmp_path / "last").write_text("quick")
        rename(source, target)

    monkeypatch.setattr(os, "rename", overtaken)
    with pytest.raises(FileExistsError, match="another process"), whole_folder(tmp_path, "last") as draft:
        (draft / "last").write_text("slow")
        (draft / "more").write_text("slow")
    assert contents(".") == {Path("last"): b"quick"}


def test_a_link_among_the_drafts_moves_nobodys_files():
    (writable_folder("home/documents") / "last").touch()
    (writable_folder(f"run/{INSIDE}") / "chosen").symlink_to(Path("home").resolve())
    finish(Path("run"), "last")
    assert list(contents("home")) == [Path("home/documents/last")]


def test_of_two_sweeps_that_start_at_once_the_loser_is_refused(monkeypatch):
    sync = os.fsync

    def overtaken(_):
        monkeypatch.setattr(os, "fsync", sync)
        claim("out", seeds=[7])

    monkeypatch.setattr(os, "fsync", overtaken)
    with pytest.raises(ValueError, match="other axes"):
        claim("out")
    assert list(sp.load_sweep("out").seed) == [7]
    assert set(os.listdir("out")) == {"sweep.json", "points"}


def test_no_hard_link_is_needed(monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    certify(out=writable_folder("run"))
    assert set(os.listdir("run")) == FILES
    assert claim("sweep").stamp == claim("sweep").stamp


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def ctrl_c_in_a_callback():
    weakref.finalize(set(), ctrl_c)
    for _ in range(500):
        time.sleep(0.01)


@pytest.mark.parametrize("interrupt", [ctrl_c, ctrl_c_in_a_callback])
def test_ctrl_c_gives_one_line(interrupt, monkeypatch, capsys, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    during_training(monkeypatch, interrupt)
    assert main([*RUN, "--out", "run"]) == 130
    assert one_line(capsys) == "stable-priors: interrupted"
    assert os.listdir() == []


@pytest.mark.parametrize("run", [certify, lambda out: sp.compare("linear", *blobs(100), out=out)])
def test_the_first_hosts_refusal_reaches_the_others(run, trainings, monkeypatch):
    sent = []
    monkeypatch.setattr(hosts, "as_on_first_host", lambda values: sent.append(values) or values)
    make_read_only(monkeypatch, ".")
    with pytest.raises(ValueError, match=r"^cannot write to 'run'"):
        run(out="run")
    monkeypatch.setattr(hosts, "is_first_host", lambda: False)
    monkeypatch.setattr(hosts, "as_on_first_host", lambda values: sent.pop(0))
    with pytest.raises(ValueError, match="on the first host, cannot write to 'run'"):
        run(out="run")
    assert (sent, trainings) == ([], [])

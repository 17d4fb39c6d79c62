"""The manual's examples run, its links resolve, and it names every setting and public name.

A page's blocks run in order, in one folder and one namespace. To be quick they get the problem and the
settings of small.py, in place of digits and of the defaults. A block below a comment `<!-- not run: why -->`,
and a command that is indented, needs a download or runs a published experiment, is only parsed and validated.

The examples of the released manual must keep running too. They are stored in fixtures/manual-0.1, which is
never regenerated.
"""

import ast
import html
import inspect
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import stable_priors as sp
from stable_priors import checks
from stable_priors.api import comparing as comparison
from stable_priors.cli import main
from stable_priors.data import datasets
from stable_priors.models.tasks import build_task
from stable_priors.priors.kinds import RECIPES
from stable_priors.settings import config as settings
from stable_priors.settings import parsing
from stable_priors.settings.tables import ModelSettings
from stable_priors.sweeps.grid import Grid
from tests.small import QUICK, blobs, replace_defaults

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^(<!-- not run.*?-->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INDENTED = re.compile(r"^    (stable-priors .*)", re.MULTILINE)
FORMULA = re.compile(r"\$\$[^$]+\$\$|\$[^$\n]+\$")
OPTIONAL = re.compile(r"'\[(--[\w-]+)' '(\S+)\]'")
FIXTURES = ROOT / "tests/fixtures"
RELEASED = json.loads((FIXTURES / "manual-0.1/examples.json").read_text(encoding="utf-8"))["pages"]
STORED = {"verify": FIXTURES / "run-format-1", "figures": FIXTURES / "sweep-format-1"}  # what DIR means
SHOWN_TO_REFUSE = [["bound", "theorem4"]]
SMALL = QUICK | {"model.hidden": [8]}
X, Y = blobs()
TEST = dict(zip(("x_test", "y_test"), blobs(seed=1), strict=True))


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def class_means(x, y, key):
    return {"head/kernel": np.stack([np.append(x[y == label].mean(0), 0) for label in range(3)], 1)}


def few_checks(plan, parts, run=checks.run_checks):
    return run(replace(plan, repeats=100), ["rates"] if parts == checks.PARTS else parts)


@pytest.fixture
def shrunk(monkeypatch):
    """Stand the problem and settings of small.py in for digits and the defaults."""
    replace_defaults(monkeypatch, SMALL)
    for recipe in RECIPES.values():
        monkeypatch.setitem(getattr(recipe, "for_linear", {}), "learning_rate", (4.0,))
    monkeypatch.setattr(comparison, "KINDS", ("proved", "cross-fit"))
    monkeypatch.setattr(checks, "run_checks", few_checks)
    monkeypatch.setattr(datasets, "load_named", lambda _: {"x": X, "y": Y, **TEST})
    monkeypatch.setattr("sklearn.datasets.load_digits", lambda: SimpleNamespace(images=16 * X, target=Y))


@pytest.fixture
def names(tmp_path, monkeypatch):
    """Write the files that the manual supposes, and return the variables that it does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    shutil.copy(FIXTURES / "blobs.npz", tmp_path)
    np.savez("mine.npz", x=X, y=Y)
    table = pd.DataFrame(X).add_prefix("size ").assign(species=np.array(["a", "b", "c"])[Y])
    table.to_csv("penguins.csv", index=False)
    prior = sp.CrossFit(lambda x, y, key: build_task(ModelSettings("mlp", hidden=[8]), (6,), 3, 0).initial)
    monkeypatch.setitem(sys.modules, "my.module", SimpleNamespace(prior=prior))
    losses = np.random.default_rng(0).random((100, 5))
    return {
        "x": X,
        "y": Y,
        "x_new": X[:5],
        "prices": X[:, 0],
        "losses": losses,
        "my_fit": class_means,
        **TEST,
    }


def commands(script):
    """Yield the words of each simple command, with the environment's variables filled in."""
    for line in script.replace("\\\n", " ").splitlines():
        for command in os.path.expandvars(line).split("&&"):
            if words := shlex.split(command, comments=True):
                yield words


def validated(arguments):
    """Parse a command and check its settings, without running it. Return the data sets that it names."""
    command = import_module(f"stable_priors.cli.{arguments[0]}").Command
    with mock.patch.object(command, "run", lambda self: self):
        parsed = main(arguments)
    if arguments[0] == "sweep":
        grid = Grid.read(parsed.file)
        return {grid.config(point).data.source for point in grid.points()}
    return {parsed.settings().data.source} if hasattr(parsed, "settings") else set()


def published(path):
    """Return the files of this repository that a path means."""
    files = sorted(map(str, ROOT.glob(path.replace("NAME", "*"))))
    assert files, f"nothing matches {path}"
    return files


def follow_command(arguments, last_toml, run):
    if any(word.startswith("experiments/") for word in arguments):
        choices = [published(word) if re.match(r"experiments/.*toml", word) else [word] for word in arguments]
        for chosen in itertools.product(*choices):
            validated(chosen)
        return
    for word in arguments:
        if word.endswith(".toml"):
            Path(word).write_text(last_toml, encoding="utf-8")
        if word == "DIR":
            shutil.copytree(STORED[arguments[0]], word, dirs_exist_ok=True)
    # An [--optional flag] of a usage line is parsed, and then left out.
    sources = validated(shlex.split(OPTIONAL.sub(r"\1 \2", shlex.join(arguments))))
    required = shlex.split(OPTIONAL.sub("", shlex.join(arguments)))
    if run and not sources & {"mnist", "fashion-mnist"}:
        assert main(required) == (2 if required in SHOWN_TO_REFUSE else 0), arguments


def follow_shell(script, last_toml, run):
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    extras = tomllib.loads(text("pyproject.toml"))["project"]["optional-dependencies"]
    for program, *arguments in commands(script):
        if Path(program).name == "stable-priors":
            follow_command(arguments, last_toml, run)
        elif Path(program).name == "pip":
            assert set(re.findall(r"[\[,](\w+)", " ".join(arguments))) <= set(extras)
        elif Path(program).name in ("python", "bash", "sbatch") and arguments[0].startswith("experiments/"):
            published(arguments[0])


def examples(page):
    """Return a page's blocks, and then its indented commands as one block that is not run."""
    blocks = [
        {"language": language, "run": not not_run, "code": code}
        for not_run, language, code in BLOCK.findall(text(page))
    ]
    if indented := INDENTED.findall(text(page)):
        blocks.append({"language": "sh", "run": False, "code": "\n".join(indented) + "\n"})
    return blocks


def follow(blocks, page, names):
    last_toml = None
    for block in blocks:
        language, code = block["language"], block["code"]
        assert language in ("python", "toml", "sh", "latex", "text"), "an example must name its language"
        if language == "python":
            program = ast.parse(code)
            if not block["run"]:
                program.body = [
                    line for line in program.body if isinstance(line, ast.Import | ast.ImportFrom)
                ]
            exec(compile(program, page, "exec"), names)
        elif language == "toml":
            last_toml, tables = code, tomllib.loads(code)
            (Grid.read if "sweep" in tables else settings.configure)(tables)
        elif language == "sh":
            follow_shell(code, last_toml, block["run"])


def still_shown(blocks):
    """Say whether one of today's pages has all these blocks in this order, and so runs them already."""
    return any(all(block in rest for block in blocks) for rest in (iter(examples(page)) for page in PAGES))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_run(page, names, shrunk):
    follow(examples(page), page, names)


@pytest.mark.parametrize("page", [page for page, blocks in RELEASED.items() if not still_shown(blocks)])
def test_the_examples_of_the_released_manual_still_run(page, names, shrunk):
    follow(RELEASED[page], f"{page} of version 0.1", names)


def prose(page):
    return re.sub(r"`[^`\n]*`|^    .*", "", BLOCK.sub("", text(page)), flags=re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_markdown_leaves_every_formula_as_it_is(page):
    """GitHub reads a page as Markdown first, which can take a formula's _, *, | and \\ for its own."""
    assert "$" not in FORMULA.sub("", prose(page)), "a formula is not closed on its line"
    rendered = html.unescape(MarkdownIt("commonmark").enable("table").render(text(page)))
    assert [formula for formula in FORMULA.findall(prose(page)) if formula not in rendered] == []


def test_the_readme_and_the_home_page_list_every_page():
    pages = {Path(page).name for page in PAGES if page.startswith("docs/")} - {"index.md"}
    for listing in ("README.md", "docs/index.md"):
        assert set(re.findall(r"^\| \[.*?\]\((?:docs/)?(.*?)\)", text(listing), re.MULTILINE)) == pages


def test_every_setting_is_documented():
    documented = set()
    for names, rest in re.findall(r"^\| (`.*?) \|(.*)", text("docs/settings.md"), re.MULTILINE):
        table = ""
        for name in re.findall(r"`(.*?)`", names):
            prefix, _, name = name.rpartition(".")
            table = prefix or table  # `.angles` continues the table named before it
            # The row of `table.*` links to the page that has them.
            page = text("docs/" + re.search(r"\]\(([^)#]*)", rest)[1]) if name == "*" else f"`{name}`"
            documented |= {f"{table}.{word}".lstrip(".") for word in re.findall(r"[`.](\w+)`", page)}
    paths = set(parsing.paths(sp.Config))
    assert sorted(paths - {path.rpartition(".")[0] for path in paths} - documented) == []


def test_every_public_name_is_documented():
    packages = (
        sp,
        sp.bounds,
        sp.data,
        sp.graphs,
        sp.models,
        sp.priors,
        sp.posterior,
        sp.learners,
        sp.reinforcement,
    )
    public = {f"{module.__name__}.{name}" for module in packages for name in module.__all__}
    generated = set(re.findall(r"^::: (\S+)", text("docs/reference.md"), re.MULTILINE))
    public.remove("stable_priors.learners")  # its home is in `methods`
    again = {f"{module.__name__}.{name}" for module in packages[1:] for name in sp.__all__}
    assert sorted(public - generated - again - {module.__name__ for module in packages}) == []


@pytest.mark.parametrize(
    "package", [sp, sp.bounds, sp.graphs, sp.models, sp.priors, sp.posterior, sp.reinforcement]
)
def test_a_public_functions_docstring_names_its_arguments(package):
    functions = [found for name in package.__all__ if inspect.isfunction(found := getattr(package, name))]
    assert functions
    for function in set(functions) - {sp.compare}:  # which refers to certify
        assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", function.__doc__))


def test_every_argument_of_certify_is_documented():
    documented = set(re.findall(r"`(\w+)`", text("docs/reference.md")))
    assert set(inspect.signature(sp.certify).parameters) <= documented


def test_the_citation_and_the_changelog_name_this_version():
    assert f"\nversion: {sp.__version__}\n" in text("CITATION.cff")
    assert f"\n## {sp.__version__}" in text("CHANGELOG.md")

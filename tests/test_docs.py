"""Every sample in the docs, the docstrings, the examples and `--help` runs as it stands."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import polyad
import pytest
from problems import command

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [f"polyad.{found.name}" for found in pkgutil.iter_modules(polyad.__path__)]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line.split(">")[0], comments=True)
        if words[:1] == ["polyad"]:
            command(*words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page):
    text, names = page.read_text("utf-8"), {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(code, names)
        elif language == "sh":
            run_commands(code)
    for target in re.findall(r"\]\(([^):#]+)[#)]", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    assert doctest.testmod(importlib.import_module(name), extraglobs={"np": np}).failed == 0


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_every_command_has_an_example_and_completes():
    listed = re.findall(r"^  (\w+)  ", command("--help").stdout.split("Options:")[0], re.M)
    script = command("completions", "bash").stdout
    assert {"fit", "rank", "separate", "track"} <= set(listed)
    for name in set(listed) - {"help"}:
        assert f"polyad {name}" in command(name, "--help").stdout.split("Example")[1]
        assert f"polyad,{name})" in script


def test_the_examples_of_the_main_commands_run_in_turn():
    for name in ["simulate", "fit", "rank", "project", "bound", "study", "demo"]:
        run_commands(command(name, "--help").stdout.split("Example:")[1])
    assert Path("scores.csv").exists() and Path("study.html").exists()

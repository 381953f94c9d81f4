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
import soundfile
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


def run_example(name):
    run_commands(command(name, "--help").stdout.split("Example")[1])


def test_the_examples_of_the_main_commands_run_in_turn():
    for name in [
        "simulate",
        "fit",
        "rank",
        "validate",
        "project",
        "bound",
        "study",
        "demo",
        "completions",
    ]:
        run_example(name)
    for name in ["tucker", "parafac2"]:
        run_example(name)
    assert all(Path(name).exists() for name in ["scores.csv", "study.html", "areas.csv"])


@pytest.mark.parametrize(
    "name", ["scene", "cdma", "harmonics", "directions", "radar", "unmix", "track"]
)
def test_the_examples_of_the_signal_commands_run(name):
    run_example(name)
    assert list(Path().glob("*.npz"))


def test_the_examples_of_separate_run():
    rng = np.random.default_rng(0)
    voices = rng.normal(size=(32_000, 2)) * rng.random((32, 2)).repeat(1000, axis=0) ** 3
    audio = 0.1 * voices @ [[1, 0.5], [0.3, 1]]
    for name, samples in {
        "meeting.wav": audio,
        "left.flac": audio[:, 0],
        "right.flac": audio[:, 1],
    }.items():
        soundfile.write(name, samples, 8000)
    run_example("separate")
    assert Path("talkers/talker-2.wav").exists() and Path("report.html").exists()


def test_the_fluorescence_job_and_its_examples_run():
    emission, excitation = np.arange(300, 551, 2), np.arange(240, 401, 10)
    water = 40 * np.exp(-(((emission[:, None] - 1 / (1 / excitation - 3400e-7)) / 6) ** 2))
    rng, names = np.random.default_rng(0), [f"site{n}" for n in range(8)]
    spectra = [
        np.exp(-(((axis[:, None] - np.linspace(low, high, 4)) / 30) ** 2))
        for axis, low, high in [(emission, 380, 500), (excitation, 260, 370)]
    ]

    def save(path, header, first, values):
        Path(path).parent.mkdir(exist_ok=True)
        header = ",".join(map(str, header))
        np.savetxt(path, np.c_[first, values], delimiter=",", header=header, comments="")

    for name in names:
        sample = spectra[0] * rng.uniform(5, 50, 4) @ spectra[1].T + water
        save(f"exports/{name}.csv", ["", *excitation], emission, sample)
    save("blanks/monday.csv", ["", *excitation], emission, water)
    save("scans.csv", ["nm", *names], np.arange(230, 601), np.full((371, 8), 0.05))
    Path("log.csv").write_text("sample,blank\n" + "".join(f"{n},monday\n" for n in names))
    run_commands((ROOT / "docs/fluorescence.md").read_text("utf-8").split("```")[1])
    run_example("openfluor")
    run_example("convert")
    assert polyad.load("model.npz").relative_error < 1e-3
    assert Path("spectra.txt").exists() and polyad.read("samples.mat").values.shape[0] == 8

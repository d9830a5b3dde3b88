"""Runs the examples of the README and of docs/, each page in order in a folder of its own.

A block that starts with a comment such as `# mine.yaml` is saved under that name instead of being run. Every spec
must give an instance. A line `<!-- not run -->` above a block leaves it out.
"""

import os
import re
import shlex
import shutil
import sys

import pytest

from tests.support import CKGEN, ROOT, run_program

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w-]+\.\w+)\n")


def program_of(page):
    """One Python program, so that a page's Python blocks share their names."""
    steps = ["import pathlib as _pathlib, subprocess as _subprocess"]

    def save(name, text):
        steps.append(f"_pathlib.Path({name!r}).write_text({text!r})")

    def shell(text):
        steps.append(f"_subprocess.run(['bash', '-ec', {text!r}], check=True)")

    for is_left_out, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if is_left_out:
            continue
        if named := FILE_NAME.match(text):
            save(named[1], text)
        elif language in ("sh", "bash", "shell"):
            shell(text)
        elif language == "python":
            steps.append(text)
        if language == "yaml" and re.search("^op:", text, re.MULTILINE):
            save(".example.yaml", text)
            shell("ckgen list .example.yaml")
    return "\n".join(steps)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    program = program_of(page)
    if "import torch" in program:
        pytest.importorskip("torch")
    commands, folder = tmp_path / "bin", tmp_path / "user"
    commands.mkdir()
    for name, command in {
        "ckgen": CKGEN,
        "python": [sys.executable],
        "pytest": [sys.executable, "-m", "pytest"],
    }.items():
        (commands / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (commands / name).chmod(0o755)
    for name in ("examples", "instances"):
        shutil.copytree(ROOT / name, folder / name)
    (tmp_path / "page.py").write_text(program, encoding="utf-8")
    path = os.pathsep.join([str(commands), os.environ["PATH"]])
    run = run_program([sys.executable, tmp_path / "page.py"], folder, PATH=path, CKGEN_DB=tmp_path / "tuning.json")
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-4000:]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose)):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"

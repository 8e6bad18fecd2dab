"""The manual's code blocks and the examples run, as a reader would run them."""

import contextlib
import os
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxbo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DATA = os.environ.get("JAXBO_DATA")
needs_data = pytest.mark.skipif(not DATA, reason="JAXBO_DATA names no folder")


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path):
    with contextlib.chdir(tmp_path):
        yield
    plt.close("all")


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_code_blocks_run(page):
    names = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in jaxbo.__all__ if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (["high_dimensional.py", "--short"], r"jaxbo +-\d"),
        (["tune_digits.py", "--short"], r"Best trial: +9\d\.\d%"),
        (["tune_in_jit.py", "--short"], r"best .* 1?\d\.\d%"),
        pytest.param(
            ["lasso_dna.py", os.path.abspath(DATA or ""), "--budget", "60"],
            r"MSR: validation error 0\.3",
            marks=needs_data,
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_examples_run(command, output, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", command)
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / command[0]), run_name="__main__")
    assert re.search(output, capsys.readouterr().out)

"""Every example of the README and the manual runs: in order, with one namespace and one folder a page."""

import re
import shlex
import sys
import textwrap
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import symham
from symham.cli import main

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r'^( *)```(\w*)(?: title="(.*?)")?[^\n]*\n(.*?)^\1```', re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    """A block with a title is a file, a Python block is run, as is each `symham` line of a shell block."""
    text = page.read_text("utf-8")
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for block in BLOCK.finditer(text):
        language, title, code = block[2], block[3], textwrap.dedent(block[4])
        if title:
            Path(title).write_text(code, "utf-8")
        elif language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(4))  # Tracebacks show the page's own lines.
            exec(compile(lines_above + code, page, "exec"), vars(module))
        elif language in ("sh", "bash"):
            for command in re.findall(r"^symham (.*)", code.replace("\\\n", " "), re.MULTILINE):
                assert main(shlex.split(command, comments=True)) == 0, command
    plt.close("all")


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"^::: \S*?(\w+)$", (ROOT / "docs" / "reference.md").read_text(), re.MULTILINE))
    assert set(symham.__all__) - listed == set()


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert set(re.findall(r"\(docs/([\w-]+\.md)", readme)) == {page.name for page in PAGES[1:]} - {"index.md"}

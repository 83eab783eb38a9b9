"""The manual's examples run."""

import pathlib
import re
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def as_module(page):
    """The page's Python blocks, each on the lines it has in the page, so that a traceback points into it."""
    lines = [""] * (page.count("\n") + 1)
    for block in BLOCK.finditer(page):
        first = page.count("\n", 0, block.start(2))
        for number, line in enumerate(block[2].split("\n")[:-1], first):
            lines[number] = line.removeprefix(block[1])
    return "\n".join(lines)


def run_page(page, folder):
    module = folder / "page.py"
    module.write_text(as_module(page), encoding="utf-8")
    return subprocess.run([sys.executable, module], cwd=folder, capture_output=True, text=True, check=False)


PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_page(path, tmp_path):
    page = path.read_text(encoding="utf-8")
    assert len(BLOCK.findall(page)) == page.count("```python"), "a block is not fenced in the usual way"
    result = run_page(page, tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_wrong_example_fails_at_its_line(tmp_path):
    page = "```python\nx = 1\n```\n```text\nx = 2\n```\n- item\n  ```python\n  assert x == 2\n  ```\n"
    result = run_page(page, tmp_path)
    assert result.returncode == 1
    assert "line 9" in result.stderr and "AssertionError" in result.stderr

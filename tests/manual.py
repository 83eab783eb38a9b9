"""Runs the Python blocks of a page of the manual."""

import pathlib
import re
import subprocess
import sys

ROOT = pathlib.Path(__file__).parents[1]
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

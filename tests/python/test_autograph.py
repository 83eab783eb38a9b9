"""The real AutoGraph converts functions on livescope's passes, and they still give the right results."""

import pathlib
import subprocess
import sys

PROGRAM = """
import autograph
autograph.change_imports()
import colorsys, fnmatch, heapq, textwrap
import malt, livescope

def first_large(items, limit):
    found = None
    for item in items:
        if item < 0:
            continue
        if item > limit:
            found = item
            break
    return found

def index_of(items, wanted):
    for index, item in enumerate(items):
        while item > 10:
            item -= 10
        if item == wanted:
            return index
    return -1

def bump_last(items, step):
    items = list(items)
    if step:
        items[-1] += step
    return items

for fn, *arguments in [
    (first_large, [1, -9, 7, 8], 5),
    (index_of, [1, 23, 3], 3),
    (bump_last, (1, 2), 5),
    (fnmatch.translate, "a*[!b-d]?.py"),
    (heapq.nsmallest, 3, [9, 4, 7, 1, 8, 2]),
    (colorsys.rgb_to_hsv, 0.2, 0.4, 0.3),
    (textwrap.wrap, "the quick brown fox jumps over the lazy dog", 12),
]:
    converted = malt.to_graph(fn, recursive=False, experimental_optional_features=None)
    assert converted(*arguments) == fn(*arguments), fn
code = malt.to_code(first_large, experimental_optional_features=None)
assert "ag__.for_stmt" in code and "('found', 'break_')" in code.replace("'break_', 'found'", "'found', 'break_'"), code
from malt.converters import control_flow
assert control_flow.activity is livescope.activity
"""


def test_converted_functions_give_the_same_results(tmp_path):
    examples = pathlib.Path(__file__).parents[2] / "docs/examples"
    (script := tmp_path / "convert.py").write_text(
        f"import sys; sys.path.append({str(examples)!r})\n{PROGRAM}"
    )
    result = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr

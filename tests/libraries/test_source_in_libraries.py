"""The text of code that other tools have compiled, rewritten or patched."""

import pytest

SHELL = """
import os, pathlib, time, livescope, livescope.inspect
from IPython.core.interactiveshell import InteractiveShell
os.environ["IPYTHONDIR"] = os.getcwd()
shell = InteractiveShell.instance()
def cells(*texts):
    for text in texts:
        shell.run_cell(text).raise_error()
def source(expression):
    r = livescope.resolve(eval(expression, shell.user_ns))
    return r.source if r.has_source else None
"""
BEFORE = """\
import math
def f(x):
    return x + 1
def moved(): return math.floor(2.5)  # as it was
class K:
    def m(self): return 1
"""
AFTER = """\
import math

def f(x):
    "Halves."
    return math.floor(x  /  2)  # new
def moved(): return math.floor(2.5)  # as it was
class K:
    def m(self): return 2
def added(): return 3
"""


def test_a_notebook_cell(run):
    pytest.importorskip("IPython")
    cell = "import math\n%time 1\ndef f(): return math.floor(1)\ng = lambda: 1"
    done = run(SHELL + f"cells({cell!r})\nprint(source('f'), source('g'))")
    assert done.stdout.endswith("def f(): return math.floor(1)\n lambda: 1\n"), done.stderr


def test_autoreload(run):
    pytest.importorskip("IPython")
    script = f"""
cells("%load_ext autoreload", "%autoreload 2", "import work", "pass")
file = pathlib.Path("work.py")
file.write_text({AFTER!r})
os.utime(file, (time.time() + 5,) * 2)
cells("pass", "assert work.f(9) == 4")
print(*map(source, ["work.moved", "work.K.m", "work.added"]), sep="", end="")
print(livescope.inspect.getsourcelines(shell.user_ns["work"].f))
file.write_text({AFTER.replace("/", "*")!r})
print(source("work.f"))
"""
    done, lines = run(SHELL + script, {"work.py": BEFORE}), AFTER.splitlines(True)
    assert done.stdout == f"{lines[5]}{lines[7]}{lines[8]}{lines[2:5], 3}\nNone\n", done.stderr


def test_beartypes_import_hook(run):
    pytest.importorskip("beartype")
    text = "def f(x: int):\n    y: int = x\n    return y\n"
    script = """
        import beartype.claw, livescope
        beartype.claw.beartype_package("checked")
        import checked
        print(livescope.resolve(checked.f).source, end="")
    """
    done = run(script, {"checked/__init__.py": text})
    assert done.stdout == text, done.stderr

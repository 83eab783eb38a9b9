import importlib
import inspect
import itertools
import json
import os
import subprocess
import sys
import textwrap

import pytest

sys.dont_write_bytecode = True
_serials = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a new module made from text, which is dedented, or from exact bytes."""
    monkeypatch.syspath_prepend(tmp_path)
    imported, known = [], set(sys.modules)

    def load(content, name=None):
        name = name or f"sample_{next(_serials)}"
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        (tmp_path / f"{name}.py").write_bytes(content)
        importlib.invalidate_caches()
        imported.append(name)
        return importlib.import_module(name)

    yield load
    # The test may also have imported other files from the folder, whose names another test may use again.
    for name in set(sys.modules) - known:
        spec = inspect.getattr_static(sys.modules[name], "__spec__", None)
        if str(tmp_path) in repr(spec):
            imported.append(name)
    for name in imported:
        sys.modules.pop(name, None)


@pytest.fixture
def run(tmp_path):
    """Runs a script in a fresh process, in a new folder that also holds `files`. Keywords set variables."""

    def run(script, files=None, **variables):
        folder = tmp_path / f"process_{next(_serials)}"
        for name, content in (dict(files or {}) | {"main.py": script}).items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(content), encoding="utf-8")
        return subprocess.run(
            [sys.executable, "-B", "main.py"],
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    return run


PRINT_KEY = """
import json, livescope
taken = livescope.snapshot(f)
opaque = [dependency.name for dependency in taken.opaque]
print(json.dumps(dict(key=taken.fingerprint, opaque=opaque, result=repr(f()))))
"""


@pytest.fixture
def keyed(run):
    """Like `run`, for a script that defines `f`. Gives a dict of its "key", "opaque" names and "result"."""

    def keyed(script, files=None, **variables):
        process = run(textwrap.dedent(script) + PRINT_KEY, files, **variables)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout.splitlines()[-1])

    return keyed

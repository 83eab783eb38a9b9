import importlib
import itertools
import sys
import textwrap

import pytest

sys.dont_write_bytecode = True
_serials = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a new module made from text, which is dedented, or from exact bytes."""
    monkeypatch.syspath_prepend(tmp_path)
    imported = []

    def load(content, name=None):
        name = name or f"sample_{next(_serials)}"
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        (tmp_path / f"{name}.py").write_bytes(content)
        importlib.invalidate_caches()
        imported.append(name)
        return importlib.import_module(name)

    yield load
    for name in imported:
        sys.modules.pop(name, None)

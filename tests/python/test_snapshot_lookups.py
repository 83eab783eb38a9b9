"""Calls that fetch one item, attribute or environment variable."""

import os
import types

import livescope
import pytest
from livescope import fingerprint, snapshot
from test_snapshot_rules import NOTICED, UNNOTICED, verdicts

VARIABLE_READS = [
    "return os.getenv('LS_A')",
    "return os.getenv(key='LS_A', default=x)",
    "return os.getenv(NAME, 1)",
    "return getenv(names.a)",
    "return os.environ.get('LS_A')",
    "return os.environ.setdefault('LS_A', '1')",
    "return os.environ.pop(NAME, None)",
    "return 'LS_A' not in os.environ",
    "env = os.environ; return env.get('LS_A')",
    "os.environ['LS_C'] = '1'; return os.environ['LS_A']",
    "import os; return os.getenv('LS_A')",
    "from os import getenv; return getenv('LS_A')",
    "from os import environ; return [environ.get('LS_A') for _ in x]",
]
NAMES = "import os, types\nfrom os import getenv\nNAME, names = 'LS_A', types.SimpleNamespace(a='LS_A')\n"


@pytest.mark.parametrize("body", VARIABLE_READS)
def test_one_variable_counts_alone(load, monkeypatch, body):
    f = load(f"{NAMES}def f(x): {body}").f
    snapshot(f, strict=True)
    assert verdicts(f, lambda: monkeypatch.setenv("LS_B", "1")) == UNNOTICED
    assert verdicts(f, lambda: monkeypatch.setenv("LS_A", "1")) == NOTICED
    assert verdicts(f, lambda: monkeypatch.setenv("LS_A", "2")) == NOTICED
    assert verdicts(f, lambda: monkeypatch.delenv("LS_A")) == NOTICED


@pytest.mark.parametrize(
    "body",
    [
        "return os.getenv(x)",
        "return os.getenv(*x)",
        "return os.getenv('LS_' + x)",
        "return list(map(getenv, x))",
        "return os.getenv('LS_A' if x else 'LS_B')",
        "return x in os.environ",
        "import os; return os.getenv(x)",
        "global NAME; NAME = x; return os.getenv(NAME)",
        "rename(); return os.getenv(NAME)",
    ],
)
def test_an_unknown_variable_may_be_any(load, monkeypatch, body):
    f = load(f"{NAMES}def rename():\n global NAME; NAME = 'LS_B'\ndef f(x): {body}").f
    assert verdicts(f, lambda: monkeypatch.setenv("LS_B", "1")) == NOTICED


def test_a_shell_variable_counts_if_it_is_named(load, monkeypatch):
    f = load("import os\ndef f(): return os.getenv('OLDPWD')").f
    assert verdicts(f, lambda: monkeypatch.setenv("OLDPWD", "/nowhere")) == NOTICED


def test_a_variable_can_be_ignored_or_replaced(load, monkeypatch):
    f = load("import os\ndef f(): return os.getenv('LS_A')").f
    s = snapshot(f, ignore=["os.environ['LS_A']"])
    monkeypatch.setenv("LS_A", "1")
    assert s.is_current() and not s.changes()
    assert verdicts(f, lambda: monkeypatch.setattr(os, "environ", {"LS_A": "2"})) == NOTICED
    assert verdicts(f, lambda: os.environ.update(LS_A="3")) == NOTICED
    assert verdicts(f, lambda: monkeypatch.setattr(os, "getenv", lambda name: "4")) == NOTICED


def test_a_variable_that_a_library_function_names_counts(load, monkeypatch):
    f = load("import shutil\ndef f(): return shutil.get_terminal_size()").f
    assert verdicts(f, lambda: monkeypatch.setenv("LS_B", "1")) == UNNOTICED
    assert verdicts(f, lambda: monkeypatch.setenv("COLUMNS", "1234")) == NOTICED


HOLDERS = """
    import collections, types
    K = "n"
    class Config:
        def __init__(self): self.other = 0
        def read(self): return getattr(self, "n", 0)
    cfg, TABLE, COUNTS = Config(), {{"other": 0}}, collections.defaultdict(int)
    nested = types.SimpleNamespace(cfg=cfg, table=TABLE)
    def f(x): return {}
"""
LOOK_UPS = [
    "TABLE.get('n')",
    "TABLE.get(K, x)",
    "K in TABLE",
    "nested.table.get('n')",
    "COUNTS.get('n')",
    "'n' not in COUNTS",
    "getattr(cfg, 'n')",
    "getattr(nested.cfg, K, None)",
    "hasattr(cfg, 'n')",
]


def store(m, name, value):
    m.TABLE[name] = m.COUNTS[name] = value
    setattr(m.cfg, name, value)


@pytest.mark.parametrize("read", [*LOOK_UPS, None])
def test_a_look_up_counts_as_one_item_or_attribute(load, read):
    m = load(HOLDERS.format(read))
    target = m.f if read else m.cfg.read
    assert verdicts(target, lambda: store(m, "other", 1)) == UNNOTICED
    assert verdicts(target, lambda: store(m, "n", [])) == NOTICED
    assert verdicts(target, lambda: m.cfg.n.append(1)) == NOTICED


@pytest.mark.parametrize(
    "read",
    [
        "TABLE.get(x)",
        "x in TABLE",
        "TABLE.get('n'), len(TABLE)",
        "TABLE.get('n', TABLE)",
        "'n' in (t := TABLE), x(t)",
        "TABLE.pop('n')",
        "getattr(cfg, x)",
        "getattr(cfg, 'read')()",
        "getattr(cfg, 'n', cfg)",
        "getattr(cfg, '__dict__')",
    ],
)
def test_anything_more_counts_the_whole(load, read):
    m = load(HOLDERS.format(read))
    assert verdicts(m.f, lambda: store(m, "other", 1)) == NOTICED


@pytest.mark.parametrize(
    ("made", "edit"),
    [("[0, 5]", "X[1] = 0"), ("{1}", "X.add(0)"), ("Any(a=1)", "X['a'] = 2")],
)
def test_membership_in_anything_but_a_dictionary_counts_the_whole(load, made, edit):
    m = load(f"""
        class Any(dict):
            def __contains__(self, key): return key < sum(self.values())
        X = {made}
        def f(): return 0 in X
    """)
    assert verdicts(m.f, lambda: exec(edit, vars(m))) == NOTICED


def test_look_ups_have_the_names_of_their_steps(load):
    m = load(
        HOLDERS.format("TABLE.get('n'), TABLE.get('n'), TABLE.get(K), hasattr(cfg, 'n'), hasattr(cfg, K)")
    )
    listed = [it.name for it in snapshot(m.f).dependencies]
    assert sorted(listed) == ["K", "TABLE['n']", "TABLE[K]", "cfg.n", "getattr(cfg, K)", "hasattr"]
    s = snapshot(m.f, ignore=["cfg.n"])
    m.cfg.n = 1
    assert s.is_current() and not s.changes()


def test_a_look_up_sees_a_store_under_another_name(load):
    m = load("A, B = {}, {}\ndef f():\n    A['n'] = 1\n    return B.get('n')")
    assert verdicts(m.f, lambda: setattr(m, "B", m.A)) == NOTICED


def test_a_look_up_on_an_unknown_value_finds_a_librarys_data(load, monkeypatch):
    m = load("import os\ndef g(it): return getattr(it, 'ls_flag', 0)\ndef f(): return g(os)")
    assert verdicts(m.f, lambda: monkeypatch.setattr(os, "ls_flag", 1, raising=False)) == NOTICED


def test_the_guard_follows_a_describer_into_its_helpers():
    class Kernel(types.SimpleNamespace): ...

    def options(kernel):
        return getattr(kernel, "warps", 4), isinstance(kernel, int)

    livescope.register(Kernel, lambda kernel: (None, options(kernel)))
    kernel = Kernel()
    assert verdicts(kernel, lambda: setattr(kernel, "compiled", 1)) == UNNOTICED
    assert verdicts(kernel, lambda: setattr(kernel, "warps", 8)) == NOTICED


QUERIES = [
    "return x.query('a > @LEAST')",
    "return x().eval(expr='b = a+@LEAST*2')",
    "return x.query(TEXT)",
    "text = 'a > @LEAST'; return x.query(text)",
    "return x.query(f'{x} > @LEAST')",
    "return x.query(TEXT + x)",
    "return [it.query('a > @LEAST.real') for it in x]",
    "mine = LEAST; return x.query('a > @mine')",
]


@pytest.mark.parametrize("body", QUERIES)
def test_a_name_in_a_query_counts(load, body):
    text = f"LEAST, a, TEXT = 1, 1, 'a > @LEAST'\ndef f(x):\n    'Not @a.'\n    {body}"
    m = load(text)
    assert fingerprint(m.f) == fingerprint(load(text.replace("Not @a", "Nor @b")).f)
    assert verdicts(m.f, lambda: setattr(m, "a", 2)) == UNNOTICED
    assert verdicts(m.f, lambda: setattr(m, "LEAST", 2)) == NOTICED


def test_a_name_in_other_text_does_not_count(load):
    m = load("LEAST = 1\ndef f(x): return x.send('@LEAST'), x.query('LEAST')")
    assert verdicts(m.f, lambda: setattr(m, "LEAST", 2)) == UNNOTICED

"""What a change says, from live snapshots and from stored manifests."""

import gc
import json
import sys
import types
import weakref
from pathlib import Path

import livescope
import pytest

FIXTURES = Path(__file__).parents[2] / "crates/manifest/tests/fixtures"

PRELUDE = """
import array, collections, dataclasses, functools, types
Pair = collections.namedtuple("Pair", "left right")
@dataclasses.dataclass
class Box:
    side: object
class Slotted:
    __slots__ = ("n",)
    def __init__(self, n): self.n = n
class Stateful(Box):
    def __getstate__(self): return {"side": self.side}
def f(): return V
"""


def texts(old, new):
    return [str(change) for change in livescope.diff(old, new)]


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("{'low': 1, 'high': 2}", "{'low': 1, 'high': 3}", "V['high']: 2 -> 3"),
        ("{}", "{'new': None}", "V['new']: <absent> -> None"),
        ("{1: 1, 2: 2}", "{1: 1}", "V[2]: 2 -> <absent>"),
        ("{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}", "V: the order of its keys changed"),
        ("{'a': 1}", "{'a': 'one'}", "V['a']: 1 -> <str>"),
        ("[1, 2, 3]", "[0, 2, 4]", "V[0]: 1 -> 0; V[2]: 3 -> 4"),
        ("[0] * 9", "[1] * 9", "V[0]: 0 -> 1; V[1]: 0 -> 1; V[2]: 0 -> 1; V[3]: 0 -> 1; and more"),
        ("[0] * 999", "[0] * 1000", "V: 999 -> 1000 items"),
        ("{'opt': Box([1, 2])}", "{'opt': Box([1, 5])}", "V['opt'].side[1]: 2 -> 5"),
        ("{1, 2}", "{1, 2, 3}", "V: 2 -> 3 items"),
        ("array.array('d', [1])", "array.array('f', [1, 2])", "V.shape: (1,) -> (2,); V.format: 'd' -> 'f'"),
        ("Pair(1, 2)", "Pair(1, 3)", "V.right: 2 -> 3"),
        ("Slotted(1)", "Slotted(2)", "V.n: 1 -> 2"),
        ("Stateful(1)", "Stateful(2)", "V.side: 1 -> 2"),
        ("collections.OrderedDict(a=1)", "collections.OrderedDict(a=2)", "V['a']: 1 -> 2"),
        ("collections.Counter(a=1)", "collections.Counter(a=2)", "V['a']: 1 -> 2"),
        ("types.MappingProxyType({'a': 1})", "types.MappingProxyType({'a': 2})", "V['a']: 1 -> 2"),
        (
            "functools.partial(max, default=1)",
            "functools.partial(max, default=2)",
            "V.keywords['default']: 1 -> 2",
        ),
    ],
)
def test_a_change_names_the_part(load, old, new, report):
    module = load(f"{PRELUDE}V = {old}\n")
    before = livescope.snapshot(module.f)
    exec(f"V = {new}", vars(module))
    after = livescope.snapshot(module.f)
    assert [(change.name, change.owner) for change in before.changes()] == [("V", "f")]
    assert texts(before, after) == texts(before.to_json(), after.to_json()) == [f"{report} (read by f)"]


def test_the_parts_of_a_stand_in_are_those_of_its_object(load):
    module = load(f"{PRELUDE}V = Box(1)\n")
    before = livescope.snapshot(module.f, hashers={module.Box: lambda box: ("box", {"area": box.side**2})})
    module.V.side = 2
    assert [str(change) for change in before.changes()] == ["V['area']: 1 -> 4 (read by f)"]


def test_what_does_not_count_is_not_blamed(load):
    module = load(f"{PRELUDE}V = Box(1)\nV.calls, V.itself = 0, V\n")
    before = livescope.snapshot(module.f, ignore=["V.calls"])
    module.V.side = module.V.calls = 2
    assert [str(change) for change in before.changes()] == ["V.side: 1 -> 2 (read by f)"]


EDITED = """
import functools
def plain(): return 1
@functools.cache
def cached(): return 2
def listed(): return 3
class Op:
    def run(self): return 4
OPS = {"add": listed}
def f(k): return plain(), cached(), OPS[k], Op, 5
"""


@pytest.mark.parametrize(
    ("number", "report"),
    [
        ("1", "plain: code changed at {}:2 (read by f)"),
        ("2", "cached.__wrapped__: code changed at {}:3 (read by f)"),
        ("3", "OPS['add']: code changed at {}:5 (read by f)"),
        ("4", "Op.run: code changed at {}:7 (member of Op)"),
        ("5", "f: code changed at {}:9"),
    ],
)
def test_changed_code_has_its_file_and_line(load, number, report):
    old, new = load(EDITED), load(EDITED.replace(number, "0"))
    manifests = (livescope.snapshot(module.f).to_json() for module in (old, new))
    assert texts(*manifests) == [report.format(new.__file__)]


def test_keys_that_may_be_secret_stay_hidden(load):
    module = load(f"{PRELUDE}V = {{'sk-4eC39HqLyjWD': 1, 'ada@example.org': 1, 'admin': 'swordfish'}}\n")
    before = livescope.snapshot(module.f)
    module.V = dict.fromkeys(module.V, "marlin")
    after = livescope.snapshot(module.f)
    (live,), (stored,) = texts(before.to_json(), after), texts(before.to_json(), after.to_json())
    assert live.count("V[<str ") == 2 and "V['admin']: <str " in live and stored.count("V[<str ") == 3
    for secret in "4eC39", "example", "swordfish", "marlin":
        assert secret not in before.to_json() + after.to_json() + live
    assert "admin" not in before.to_json()


def test_a_manifest_stays_small_however_large_the_values():
    def size(tables, rows):
        names = {f"T{n}": {key: [[key, n]] * 200 for key in range(rows)} for n in range(tables)}
        return len(livescope.snapshot(eval(f"lambda: ({', '.join(names)},)", names)).to_json())

    assert size(1, 1000) < 40_000 and size(100, 130) < 400_000


def test_a_version_1_manifest_against_a_new_snapshot(load):
    text = (FIXTURES / "program-v1.json").read_text().replace("3.11", "{}.{}".format(*sys.version_info))
    module = load((FIXTURES / "program.py").read_bytes())

    def take():  # `enum` itself changed that member after 3.11
        return livescope.snapshot(module.kernel, ignore=["Colour._generate_next_value_"])

    (encoding,) = livescope.diff(text, take())
    assert encoding.name == "encoding" and str(encoding).startswith("encoding: ls1 -> ls3, so only names")
    module.cfg.N, module.LIMIT = 2, "ten"
    assert texts(text, take())[1:] == [
        "LIMIT: 10 -> <str> (read by kernel)",
        "cfg.N: 1 -> 2 (read by helper)",
    ]


@pytest.mark.parametrize(
    ("damage", "key"),
    [
        (lambda manifest: manifest["owners"][0].pop("digest"), "digest"),
        (lambda manifest: manifest["dependencies"][0].update(kind="other"), "kind"),
        (lambda manifest: manifest["contents"][0].update(parts=1), "parts"),
        (lambda manifest: manifest["owners"][0].update(reads=[1, 0]), "reads"),
    ],
)
def test_damage_is_named(load, damage, key):
    snapshot = livescope.snapshot(load(f"{PRELUDE}V = [1]\n").f)
    damage(manifest := json.loads(snapshot.to_json()))
    with pytest.raises(ValueError, match=f"damaged: .*{key}"):
        livescope.diff(json.dumps(manifest), snapshot)


def test_a_dependency_has_its_live_value(load):
    module = load("ROWS = [1]\nclass A:\n    n = None\ndef f(k=2): return ROWS, A, MISSING\n")
    found = {entry.name: entry for entry in livescope.snapshot(module.f).dependencies}
    rows, module.ROWS = module.ROWS, None
    assert found["ROWS"].value is rows and found["A.n"].value is None and found["k"].value == 2
    assert (found["A.n"].file, found["A.n"].line, found["k"].line) == (module.__file__, None, 4)
    with pytest.raises(LookupError, match="MISSING has no value"):
        _ = found["MISSING"].value


def test_a_cycle_through_a_dependency_is_collected():
    holder = types.ModuleType("holder")
    holder.listed = livescope.snapshot(lambda it=holder: it).dependencies
    assert holder.listed[0].value is holder
    alive = weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_a_dependency_has_the_line_of_its_first_read(load):
    module = load("""
        import json, types
        cfg, A, B = types.SimpleNamespace(n=1), 1, 2
        def helper():
            from json import dumps
            return dumps(B)
        def f(x):
            n = cfg.n
            while x:
                x = A if x > 1 else 0
            for _ in x:
                yield lambda: helper()
            return A, n
    """)
    found = {entry.name: entry for entry in livescope.snapshot(module.f).dependencies}
    assert {name: it.line for name, it in found.items()} == {
        "cfg.n": 7,
        "A": 9,
        "helper": 11,
        "dumps": 4,
        "B": 5,
    }
    assert {it.file for it in found.values()} == {module.__file__} and found["dumps"].value is json.dumps


def test_a_member_is_not_reported_again_for_its_copy(load):
    text = "import enum\nclass Mode(enum.Enum):\n    FAST = 1\ndef f(): return Mode\n"
    old, new = (livescope.snapshot(load(it).f) for it in (text, text.replace("1", "2")))
    assert texts(old, new) == ["Mode.FAST._value_: 1 -> 2 (member of Mode)"]

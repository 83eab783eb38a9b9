"""Generated programs with no source: against the source route, and against real runs."""

import contextlib
import itertools
import random
import sys
import types

import livescope
import pytest
from programs import FlowProgram, ScopingProgram
from test_resolve_properties import Stop, compiling

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


class AliasProgram(FlowProgram):
    """Like its base, with aliases that are bound in many ways, and reads inside other code."""

    BINDINGS = (
        "alias = box",
        "alias = other = box",
        "other = alias = box",
        "alias, other = box, T",
        "(alias := box)",
        "a = box; b = a; c = b; d = c; e = d; f = e; alias = f",
        "import generated_box as alias; import generated_box as box",
        "import generated_box as alias; box = alias",
        "try: coin()\n    finally: alias = box",
        "if coin(): alias = box\n    else: alias = box",
        "alias = box; [alias for alias in L]",
    )
    AROUND = (
        "[{} for _ in L]",
        "any({} for _ in L)",
        "(lambda: {})()",
        "later.append(lambda: {})",
        "class K: {}",
        "coin() and {}",
        "{} if coin() else None",
    )

    def statement(self, depth, in_loop):
        if self.random.random() < 0.2:
            return [self.random.choice(self.AROUND).format(f"see({self.random.choice(self.READS)})")]
        return super().statement(depth, in_loop)

    def module(self):
        return super().module().replace("alias = box", self.random.choice(self.BINDINGS), 1)


LEAVES = ("G", "box.x", "box.inner.x", "T['a']", "T['b']", "L[0]", "L[1]")


def world(text, monkeypatch):
    box, new = types.ModuleType("generated_box"), types.SimpleNamespace()
    box.inner, new.x, new.inner = types.SimpleNamespace(), new, new
    monkeypatch.setitem(sys.modules, box.__name__, box)
    space = {"box": box, "T": {}, "L": [0, 0], "KEY": "a", "NEW": new, "Stop": Stop, "later": []}
    space["swallow"] = contextlib.suppress(Stop)
    exec("".join(f"{leaf} = {leaf!r}\n" for leaf in LEAVES) + text, space)
    return space


def seen_in_a_run(space, seed):
    seen, chance = [], random.Random(seed)
    space["coin"] = lambda: chance.random() < 0.5
    space["see"] = lambda value: seen.append((sys._getframe(1).f_lineno, value))
    with contextlib.suppress(Stop, RecursionError):
        space["f"]("argument")
    return seen


@pytest.mark.parametrize("seed", range(3))
def test_a_resolved_read_gives_that_value_on_every_path(monkeypatch, seed):
    confirmed = changed = 0
    for text, run in itertools.product(compiling(AliasProgram, seed, 40), range(6)):
        space = world(text, monkeypatch)
        result = livescope.resolve(space["f"])
        longest = {r.line: r for r in result.references if str(r.name) in FlowProgram.READS}
        assert not result.has_source
        for line, value in seen_in_a_run(space, run):
            if line in longest and longest[line].resolved:
                assert longest[line].value is value, (line - len(LEAVES), text)
                confirmed += 1
            changed += value is space["NEW"]
    assert confirmed > 100 and changed > 20


@pytest.mark.parametrize("seed", range(3))
def test_a_value_that_a_run_sees_is_in_the_key(monkeypatch, seed):
    noticed = spared = 0
    for text in compiling(AliasProgram, seed, 25):

        def key(edit, text=text):
            space = world(text, monkeypatch)
            exec(edit, space)
            return livescope.fingerprint(space["f"])

        before = key("")
        runs = (seen_in_a_run(world(text, monkeypatch), run) for run in range(6))
        seen = {value for run in runs for _, value in run if isinstance(value, str)}
        for leaf in LEAVES:
            is_noticed = key(f"{leaf} = 'edited'") != before
            assert is_noticed or leaf not in seen, (leaf, text)
            noticed, spared = noticed + (leaf in seen), spared + (not is_noticed)
    assert noticed > 20 and spared > 10


@pytest.mark.parametrize("seed", range(3))
def test_every_name_that_the_source_sends_outside_is_read(load, seed):
    def outside(function):
        references = livescope.resolve(function).references
        found = [(str(r.name), r.kind) for r in references if r.kind in ("global", "closure")]
        return {(name[name.find("__p") :] if "__p" in name else name, kind) for name, kind in found}

    compared = 0
    for text in compiling(ScopingProgram, seed, 100):
        # A handler that nothing can lead to is not read.
        function = load(text.replace("try: pass", "try: ()()")).Outer.build()
        code = function.__code__.replace(co_filename="<gone>")
        bare = types.FunctionType(code, function.__globals__, closure=function.__closure__)
        assert not livescope.snapshot(bare).opaque, text
        # An annotation of a local variable is never run. From 3.12, CPython may give an inlined comprehension's
        # variable to other code that uses the same name.
        if ": int" not in text and (sys.version_info < (3, 12) or " for " not in text):
            assert outside(function) <= outside(bare), text
            assert "class Inner" in text or outside(function) == outside(bare), text
            compared += 1
    assert compared > 10

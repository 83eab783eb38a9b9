"""Generated programs: scoping against the compiler, and control flow against real runs."""

import contextlib
import dis
import random
import symtable
import sys
import types
import warnings

import livescope
import pytest
from programs import NAMES, FlowProgram, ScopingProgram


def compiling(generator, seed, count):
    chance = random.Random(seed)
    while count:
        text = generator(chance).module()
        with contextlib.suppress(SyntaxError, SystemError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "generated", "exec")
            count -= 1
            yield text


def names_from_outside(table, free):
    """(name, kind) for each read that `symtable` sends out of the function."""
    for symbol in table.get_symbols():
        if symbol.is_referenced() and symbol.is_free() and symbol.get_name() in free:
            yield symbol.get_name(), "closure"
        elif symbol.is_referenced() and symbol.is_global():
            yield symbol.get_name(), "global"
    for child in table.get_children():
        yield from names_from_outside(
            child, free & {s.get_name() for s in child.get_symbols() if s.is_free()}
        )


@pytest.mark.skipif(
    sys.version_info >= (3, 12), reason="symtable merges inlined comprehensions into their parent"
)
@pytest.mark.parametrize("seed", range(3))
def test_names_leave_the_function_as_symtable_says(load, seed):
    compared = 0
    for text in compiling(ScopingProgram, seed, 100):
        # symtable does not count `x += 1` as a read, nor know when a class reads a global in place of its own name.
        if "+=" in text or "class Inner" in text:
            continue
        table = (
            symtable.symtable(text, "generated", "exec").get_children()[0].get_children()[0].get_children()[0]
        )
        expected = {
            (name.removeprefix("_Outer"), kind)
            for name, kind in names_from_outside(table, set(table.get_frees()))
        }
        found = {(str(r.name), r.kind) for r in livescope.resolve(load(text).Outer.build()).references}
        assert {pair for pair in found if pair[1] in ("global", "closure")} == expected - {
            ("int", "global")
        }, text
        compared += 1
    assert compared > 20


def compiled_reads(code, free):
    # An inlined comprehension's cell may share its name with a free variable, and `dis` shows only the name.
    if set(code.co_freevars) & set(code.co_cellvars):
        return
    for op in dis.get_instructions(code):
        place = op.positions.lineno, op.positions.col_offset
        written = str(op.argval)[-3:] if str(op.argval).endswith("__p") else op.argval
        if written not in NAMES or op.positions.end_col_offset != (place[1] or 0) + len(written):
            continue
        if op.opname == "LOAD_GLOBAL":
            yield place, op.argval, "global"
        elif op.opname in ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"):
            is_free = op.argval in free and op.argval not in code.co_cellvars
            yield place, op.argval, "closure" if is_free else "inside"
        # A free variable is loaded this way only to build a closure.
        elif (
            op.opname in ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW")
            and op.argval not in code.co_freevars
        ):
            yield place, op.argval, "inside"
    for child in code.co_consts:
        if isinstance(child, types.CodeType):
            yield from compiled_reads(child, free & set(child.co_freevars) - set(code.co_cellvars))


@pytest.mark.parametrize("seed", range(3))
def test_each_read_goes_where_the_compiler_sends_it(load, seed):
    compared = 0
    for text in compiling(ScopingProgram, seed, 100):
        module = load(text)
        function = module.Outer.build()
        vars(module).update({name: name for name in [*NAMES, "_Outer__p", "_Inner__p"]})
        # An inlined comprehension's variable may share its name with a free one, which `dis` does not tell apart.
        if set(function.__code__.co_freevars) & {
            *function.__code__.co_cellvars,
            *function.__code__.co_varnames,
        }:
            continue
        cells = set(function.__code__.co_cellvars)
        found = {(r.line, r.column): r for r in livescope.resolve(function).references}
        for place, name, kind in compiled_reads(function.__code__, set(function.__code__.co_freevars)):
            reference = found[place]
            # From 3.12 on, CPython may give a nested function an inlined comprehension's cell, which is
            # empty, in place of the variable outside.
            if sys.version_info >= (3, 12) and reference.kind == "global" and name in {"a", "b"} & cells:
                continue
            assert kind == {"local": "inside", "parameter": "inside"}.get(reference.kind, reference.kind), (
                place,
                text,
            )
            assert kind != "global" or reference.reason == "reassigned" or reference.value == name, (
                place,
                text,
            )
            compared += 1
    assert compared > 300


class Stop(Exception):
    pass


def fresh_world(chance):
    new = types.SimpleNamespace()
    new.x = new.inner = new
    return {
        "G": object(),
        "box": types.SimpleNamespace(x=object(), inner=types.SimpleNamespace(x=object())),
        "T": {"a": object(), "b": object()},
        "L": [object(), object()],
        "KEY": "a",
        "NEW": new,
        "Stop": Stop,
        "later": [],
        "swallow": contextlib.suppress(Stop),
        "coin": lambda: chance.random() < 0.5,
    }


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_resolved_read_gives_that_value_on_every_path(load, seed):
    chance, confirmed, changed = random.Random(seed), 0, 0
    for text in compiling(FlowProgram, seed, 60):
        module = load(text)
        for _ in range(10):
            seen, argument = [], object()
            vars(module).update(fresh_world(chance))
            module.see = lambda value, seen=seen: seen.append((sys._getframe(1).f_lineno, value))
            references = livescope.resolve(module.f, args={"p": argument}).references
            with contextlib.suppress(Stop, RecursionError):
                module.f(argument)
            longest = {r.line: r for r in references if str(r.name) in FlowProgram.READS}
            for line, value in seen:
                assert longest[line].reason == "reassigned" or longest[line].value is value, (line, text)
                confirmed += longest[line].resolved
                changed += value is module.NEW
    assert confirmed > 300 and changed > 20

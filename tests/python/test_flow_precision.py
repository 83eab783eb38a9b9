"""Definite assignment against CPython's own, which from 3.12 on leaves out the check of a read that cannot fail.

Run as a script, it counts each kind of difference in the modules that are named.
"""

import ast
import collections
import dis
import importlib
import pathlib
import sys
import types

import pytest
from livescope import flow
from livescope.anno import Static

MODULES = ("argparse", "ast", "base64", "contextlib", "doctest", "enum", "shutil", "subprocess")
UNCHECKED = ("LOAD_FAST", "LOAD_FAST_BORROW")


def loads(code):
    """The name and span of each load of a local that has an instruction to itself, and whether it is checked."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in (*UNCHECKED, "LOAD_FAST_CHECK"):
            yield (instruction.argval, *instruction.positions), instruction.opname not in UNCHECKED, code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from loads(constant)


def differences(path):
    text = path.read_bytes()
    tree = flow.resolve(ast.parse(text))
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    checked, codes = collections.defaultdict(bool), {}
    # A `finally` block is compiled more than once.
    for place, is_checked, code in loads(compile(text, path, "exec")):
        checked[place] |= is_checked
        codes[place] = code
    for node in filter(Static.IS_SURELY_BOUND.exists, ast.walk(tree)):
        place = node.id, node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
        if place in checked:
            yield kind_of(node, checked[place], codes[place], parents), node


def kind_of(node, is_checked, code, parents):
    if Static.IS_SURELY_BOUND.of(node) != is_checked:
        return "both check" if is_checked else "both sure"
    function = node
    while not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.Module):
        function = parents[function]
    body = list(ast.walk(function))
    if is_checked:
        if any(isinstance(parents[found.node], ast.withitem) for found in Static.DEFINITIONS.of(node)):
            return "only we are sure: storing the target of a `with` cannot fail"
        targets = (ast.walk(part.target) for part in body if isinstance(part, ast.comprehension))
        if any(getattr(name, "id", None) == node.id for target in targets for name in target):
            return "only we are sure: a comprehension has a variable of the same name"
        if code.co_varnames.index(node.id) >= 64:
            return "only we are sure: CPython follows only 64 locals"
    else:
        checks = [(place[1], place[3]) for place, checks, _ in loads(code) if checks and place[0] == node.id]
        if checks and min(checks) < (node.lineno, node.col_offset):
            return "only CPython is sure: an earlier read would have failed"
        if any(isinstance(part, ast.Assert) and isinstance(part.test, ast.Constant) for part in body):
            return "only CPython is sure: `python -O` goes on after `assert False`"
    return "unexplained"


def count(modules):
    found = collections.defaultdict(list)
    for name in modules:
        for kind, node in differences(pathlib.Path(importlib.import_module(name).__file__)):
            found[kind].append(f"{name}:{node.lineno}: {node.id}")
    return found


@pytest.mark.skipif(sys.version_info < (3, 12), reason="this Python checks every read")
def test_each_difference_is_of_a_known_kind():
    found = count(MODULES)
    assert not found["unexplained"]
    only_cpython = sum(len(places) for kind, places in found.items() if kind.startswith("only CPython"))
    assert found["both check"] and only_cpython < len(found["both sure"]) / 200


if __name__ == "__main__":
    for kind, places in sorted(count(sys.argv[1:] or MODULES).items()):
        print(f"{len(places):7} {kind} ({', '.join(places[:3])})")

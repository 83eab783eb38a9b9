"""Feeds altered code objects to the reader of bytecode, which must neither panic nor hang. They are never run.

    python tests/fuzz/code_objects.py [SECONDS [SEED]]

A debug build of the extension also catches arithmetic that overflows.
"""

import faulthandler
import importlib
import opcode
import random
import sys
import time
import types
from collections.abc import Iterator

import livescope

MODULES = ["argparse", "asyncio.streams", "contextlib", "dataclasses", "enum", "functools", "pdb", "typing"]

# CPython itself crashes when it reads these back from a code object that it did not put them in.
INTERNAL = ("INSTRUMENTED", "ENTER_EXECUTOR", "TRACE_RECORD")
OPCODES = [number for name, number in opcode.opmap.items() if number < 256 and not name.startswith(INTERNAL)]
# CPython writes an instruction's inline cache without looking where the code ends.
PADDING = bytes([opcode.opmap["NOP"], 0]) * 16


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from codes_in(constant)


def samples() -> Iterator[types.CodeType]:
    for name in MODULES:
        with open(importlib.import_module(name).__file__ or "", encoding="utf-8") as file:
            yield from (
                code for code in codes_in(compile(file.read(), "<fuzz>", "exec")) if len(code.co_code) < 2000
            )


def altered_instructions(code: types.CodeType, chance: random.Random) -> bytes:
    units = [code.co_code[at : at + 2] for at in range(0, len(code.co_code), 2)]
    starts = [at for at, unit in enumerate(units) if unit[0]] or [0]
    at, other = chance.choice(starts), chance.choice(starts)
    argument = chance.choice([0, 1, 2, 3, 255, chance.randrange(16), chance.randrange(256)])
    match chance.randrange(7):
        case 0:
            units[at] = bytes([chance.choice(OPCODES), units[at][1]])
        case 1 | 2:
            units[at] = bytes([units[at][0], argument])
        case 3:
            units[at], units[other] = units[other], units[at]
        case 4:
            units[at] = units[other]
        case 5:
            units[at:at] = [bytes([opcode.EXTENDED_ARG, argument])] * chance.randint(1, 4)
        case _:
            units[at:at] = units[other : other + chance.randint(1, 20)]
    return b"".join(units).removesuffix(PADDING) + PADDING


def altered_table(table: bytes, chance: random.Random) -> bytes:
    at = chance.randint(0, len(table))
    return table[:at] + chance.randbytes(chance.randrange(3)) + table[at + chance.randrange(3) :]


def altered(code: types.CodeType, others: list[types.CodeType], chance: random.Random) -> types.CodeType:
    constants = list(code.co_consts) or [None]
    nested = [at for at, constant in enumerate(constants) if isinstance(constant, types.CodeType)]
    match chance.randrange(12):
        case 0:
            return code.replace(co_exceptiontable=altered_table(code.co_exceptiontable, chance))
        case 1:
            return code.replace(co_linetable=altered_table(code.co_linetable, chance))
        case 2:
            return code.replace(co_flags=code.co_flags ^ 1 << chance.choice([0, 1, 5, 7, 9]))
        case 3:
            names = [*code.co_names, "", ".", "a.b", "\ud800", "__doc__", "__class__"]
            return code.replace(co_names=tuple(chance.choices(names, k=len(code.co_names))))
        case 4:
            odd = [
                chance.choice(others),
                (chance.choice(others),),
                (),
                ("a", 1),
                -1,
                2**70,
                [],
                slice(1),
                "\ud800",
            ]
            constants[chance.randrange(len(constants))] = chance.choice(odd)
            return code.replace(co_consts=tuple(constants))
        case 5 | 6 if nested:
            at = chance.choice(nested)
            constants[at] = altered(constants[at], others, chance)
            return code.replace(co_consts=tuple(constants))
        case _:
            return code.replace(co_code=altered_instructions(code, chance))


def read(code: types.CodeType) -> bool:
    """Whether the code was understood."""
    function = types.FunctionType(code, {}, closure=tuple(types.CellType() for _ in code.co_freevars))
    for reference in livescope.resolve(function, evaluate="none").references:
        str(reference.name)
    return not livescope.snapshot(function).opaque


def main(seconds: int = 600, seed: int = 0) -> None:
    chance, codes = random.Random(seed), list(samples())
    for code in codes:
        read(code)
    # A snapshot carries out imports, and altered code may name any module.
    sys.meta_path.clear()
    end, runs, understood = time.monotonic() + seconds, 0, 0
    while time.monotonic() < end:
        code = chance.choice(codes)
        try:
            for _ in range(chance.choice([1, 1, 2, 5])):
                code = altered(code, codes, chance)
        except (SystemError, ValueError):
            continue
        faulthandler.dump_traceback_later(30, exit=True)
        runs, understood = runs + 1, understood + read(code)
    faulthandler.cancel_dump_traceback_later()
    print(f"{runs} altered code objects, of which {understood} were not opaque")


if __name__ == "__main__":
    faulthandler.enable()
    main(*map(int, sys.argv[1:]))

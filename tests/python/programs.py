"""Seeded random functions that bind and read a few names in every way that Python has."""

import sys

NAMES = ["a", "b", "c", "d", "__p"]


class ScopingProgram:
    """Valid syntax that may still break a scoping rule; the caller drops what does not compile."""

    def __init__(self, random):
        self.random = random

    def name(self):
        return self.random.choice(NAMES)

    def expression(self, depth):
        if depth <= 0:
            return self.name()
        name, inner = self.name, lambda: self.expression(depth - self.random.randint(1, 2))
        return self.random.choice(
            [
                lambda: f"({inner()}, {inner()})",
                lambda: f"({name()} := {inner()})",
                lambda: f"(lambda {name()}={inner()}: {inner()})",
                lambda: f"[{inner()} for {name()} in {inner()} if {inner()}]",
                lambda: f"({inner()} for {name()} in {name()} for {name()} in {inner()})",
                lambda: f"{{{inner()}: {inner()} for {name()} in {name()}}}",
                name,
            ]
        )()

    def block(self, depth):
        statements = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth)]
        return ["    " + line for line in statements]

    def scope(self, depth):
        declared = self.random.choice(
            [[], [], [f"    global {self.name()}"], [f"    nonlocal {self.name()}"]]
        )
        return declared + self.block(depth)

    def statement(self, depth):
        name, value = self.name, lambda: self.expression(2)
        generic = (
            f"[{name()}: {name()}]" if sys.version_info >= (3, 12) and self.random.random() < 0.3 else ""
        )
        simple = [
            lambda: [value()],
            lambda: [value()],
            lambda: [f"{name()} = {value()}"],
            lambda: [f"{name()} += {value()}"],
            lambda: [f"{name()}: int"],
            lambda: [f"del {name()}"],
            lambda: [f"import os.path as {name()}"],
            lambda: [f"type {name()}{generic} = {name()}" if generic else value()],
        ]
        compound = [
            lambda: [f"def {name()}{generic}({name()}: {name()} = {value()}):", *self.scope(depth - 1)],
            lambda: [f"async def {name()}(*{name()}):", *self.scope(depth - 1)],
            lambda: [f"class Inner{generic}({name()}):", *self.scope(depth - 1)],
            lambda: [f"for {name()} in {value()}:", *self.block(depth - 1)],
            lambda: [f"with {value()} as {name()}:", *self.block(depth - 1)],
            lambda: ["try: pass", f"except {name()} as {name()}:", *self.block(depth - 1)],
            lambda: [f"match {name()}:", f"    case [{name()}, {{0: _, **{name()}}}]: {value()}"],
        ]
        return self.random.choice(simple + compound * (depth > 0))()

    def module(self):
        """`Outer.build()` gives the function, which has `a` and `b` around it."""
        function = [f"def f({self.name()}):", *self.scope(3), "return f"]
        return "\n".join(
            ["class Outer:", "  def build(a=1, b=2):", *("    " + line for line in function), ""]
        )


class FlowProgram:
    """A function that reports its reads through `see`, and stores only `NEW`, on paths that `coin` picks."""

    READS = ("p", "G", "box.x", "alias.x", "box.inner.x", "T['a']", "T['b']", "T[KEY]", "L[0]", "L[-1]")
    STORES = (*READS, "box.inner", "alias.inner.x", "L[1]")

    def __init__(self, random):
        self.random = random
        self.functions = 0

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        pick = self.random.choice
        block, body = lambda: self.block(depth - 1, in_loop), lambda: self.block(depth - 1, True)
        simple = [
            *[lambda: [f"see({pick(self.READS)})"]] * 4,
            lambda: [f"{pick(self.STORES)} = NEW"],
            lambda: [
                f"{pick(self.STORES)} = NEW",
                pick(["return", "raise Stop", *["break", "continue"] * in_loop]),
            ],
            lambda: ["if coin(): raise Stop"],
            lambda: ["for call in later[:coin()]: later.pop()()"],
        ]
        compound = [
            lambda: ["if coin():", *block(), "else:", *block()],
            lambda: ["while coin():", *body(), "else:", *block()],
            lambda: ["for _ in range(2):", *body()],
            lambda: ["try:", *block(), "except Stop:", *block(), "else:", *block()],
            lambda: ["try:", *block(), "finally:", *block()],
            lambda: ["with swallow:", *block()],
            lambda: ["match coin():", "  case True if coin():", *block(), "  case _:", *block()],
            lambda: self.function(depth),
        ]
        return pick(simple + compound * (depth > 0))()

    def function(self, depth):
        self.functions += 1
        name = f"g{self.functions}"
        head = [f"def {name}():", "    global G", "    nonlocal p"]
        return [*head, *self.block(depth - 1, False), f"later.extend([{name}] * 2)"]

    def module(self):
        return "\n".join(
            ["def f(p):", "    global G", "    alias = box", *self.block(3, False), *self.block(3, False), ""]
        )

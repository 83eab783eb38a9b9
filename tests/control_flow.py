"""A small tracing back end, and seeded programs that use every kind of control flow."""

import operator
import random

import livescope


class Lane:
    """A traced value. Only the back end may look at its truth."""

    def __init__(self, value):
        self.value = untraced(value)

    def __bool__(self):
        raise TypeError("the truth of a traced value is not known")

    def __len__(self):
        return len(self.value)

    def __getitem__(self, index):
        # As in JAX, a branch that is not taken may read out of bounds.
        return Lane(self.value[untraced(index) % len(self.value)])

    def __setitem__(self, index, value):
        self.value[untraced(index) % len(self.value)] = untraced(value)

    def __neg__(self):
        return Lane(-self.value)


def untraced(value):
    if isinstance(value, Lane):
        return value.value
    return tuple(map(untraced, value)) if type(value) is tuple else value


def add_operator(name):
    apply = getattr(operator, name)
    setattr(Lane, f"__{name}__", lambda self, other: Lane(apply(self.value, untraced(other))))
    setattr(Lane, f"__r{name}__", lambda self, other: Lane(apply(untraced(other), self.value)))


for operation in "add", "sub", "mul", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge":
    add_operator(operation)


class Masked(livescope.Backend):
    """Runs both branches and one turn too many, as `vmap` would, and fills unset slots with a marker."""

    FILLER = -987

    def __init__(self):
        self.sites = []

    def is_traced(self, value):
        return isinstance(value, Lane)

    def fill(self, state):
        return tuple(Lane(self.FILLER if value is livescope.UNSET else value) for value in state)

    def cond(self, test, then, orelse, site):
        self.sites.append(site)
        states = orelse(), then()
        return self.fill(states[bool(test.value)])

    def while_loop(self, test, body, state, site):
        self.sites.append(site)
        state = self.fill(state)
        for _ in range(10_000):
            goes_on, after = untraced(test(state)), self.fill(body(state))
            if not goes_on:
                return state
            state = after
        raise AssertionError("the loop does not end")


class Writer:
    """Writes `f(a, b, c)` over small integers. Every loop ends, and nothing is read before it is bound."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def one_of(self, *makers):
        return self.random.choice(makers)()

    def place(self):
        return self.random.choice(["a", "b", "c", "a", "b", "box.n", "table['k']"])

    def number(self, depth=1):
        x, y = self.place(), self.place()
        simple = [f"({x} + {y} + 2) % 6", f"({x} * 2 - {y}) % 7", x, f"max({x}, {y})", f"min({x}, 3, {y})"]
        nested = depth and [
            f"({self.number(0)} if {self.test(0)} else {self.number(0)})",
            f"({x} and {y} or 4)",
            f"halve({x})",
            f"(lambda v: v if v > 2 else {y})({x})",
            f"sum([v if v < {y} else 1 for v in (2, {x})]) % 5",
        ]
        return self.random.choice(simple + (nested or []))

    def test(self, depth=1):
        x, y = self.place(), self.place()
        if not depth or self.random.random() < 0.6:
            return self.random.choice(
                [f"{x} > {y}", f"{x} % 3", f"0 < {x} < 5 != {y}", "STATIC", f"{x} == 2"]
            )
        return self.one_of(
            lambda: f"{self.test(0)} and {self.test(0)}",
            lambda: f"not ({self.test(0)} or {self.test(0)})",
            lambda: f"{x} < 2 or (c := {self.number(0)}) > 2",
        )

    def block(self, depth, jumps):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, jumps)]
        return ["    " + line for line in lines]

    def statement(self, depth, jumps):
        def body(jumps=jumps):
            return self.block(depth + 1, jumps)

        def loop_rest():
            return body(["break", "continue"]) + (["else:", *body()] if self.random.random() < 0.35 else [])

        def jump():
            return self.random.choice([f"return {self.number()} + box.n * 10", *jumps])

        count, item = f"count{depth}", f"item{depth}"
        use_item = f"    b = (b + {item}) % 8"
        simple = [
            lambda: [f"{self.place()} = {self.number()}"],
            lambda: [f"new{depth} = {self.number()}", f"if {self.test()}: {jump()}", f"a = new{depth}"],
            lambda: [f"if {self.test()}:", f"    {self.place()} = {self.number()}", f"    {jump()}"],
        ]
        compound = [
            lambda: [f"if {self.test()}:", *body()],
            lambda: [f"if {self.test()}:", *body(), f"elif {self.test()}:", *body(), "else:", *body()],
            lambda: [f"for {item} in {self.iterable()}:", use_item, *loop_rest()],
            lambda: [f"{count} = a % 3", f"while ({count} := {count} - 1) != -1:", *loop_rest()],
            lambda: [
                f"{count} = b % 3",
                "while True:",
                f"    {count} -= 1",
                f"    if {count} < 0: break",
                *body(["break"]),
            ],
            lambda: [
                "try:",
                *body(),
                "except KeyError:",
                "    pass",
                "else:",
                *body(),
                "finally:",
                "    box.n = (box.n + 1) % 4",
            ],
            lambda: ["with contextlib.nullcontext():", *body()],
            lambda: ["match STATIC:", "    case True:", *("    " + line for line in body())],
        ]
        return self.one_of(*simple, *(compound if depth < 3 else []))

    def iterable(self):
        return self.random.choice(
            ["range(3)", "range(c % 3)", "reversed(range(1, a % 4))", "(1, b)", "enumerated()"]
        )


PRELUDE = """\
import contextlib, types
STATIC = True
def enumerated(): yield from (3, 1)
def halve(n):
    while n > 2:
        n //= 2
        if n == 3: return 0
    return n
def f(a, b, c):
    box, table = types.SimpleNamespace(n=1), {'k': 2}
"""

ARGUMENTS = [(0, 0, 0), (2, 1, 4), (5, 3, 2), (1, 6, 1)]


def program(seed):
    result = "    return (((a * 10 + b) * 10 + c) * 10 + box.n) * 10 + table['k']\n"
    return PRELUDE + "".join(line + "\n" for line in Writer(seed).block(0, [])) + result

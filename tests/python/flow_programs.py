"""Seeded random functions that store and read four variables on paths that are chosen while they run.

Each `@` becomes the number of its line, so a value can tell which store it came from.
"""

VARIABLES = ("a", "b", "c", "d")


class Program:
    def __init__(self, random):
        self.pick, self.random = random.choice, random

    def name(self):
        return self.pick(VARIABLES)

    def test(self, depth=2):
        inner = lambda: self.test(depth - 1)
        simple = ["coin()", "coin()", f"coin({self.name()})", f"({self.name()} := new(@))"]
        compound = [
            lambda: f"({inner()} and {inner()})",
            lambda: f"({inner()} or {inner()})",
            lambda: f"(not {inner()})",
            lambda: f"({inner()} if {inner()} else {inner()})",
            lambda: f"(coin() <= coin() <= bool({inner()}))",
        ]
        return self.pick(compound)() if depth and self.random.random() < 0.3 else self.pick(simple)

    def simple_statement(self, jumps):
        name, test = self.name, self.test
        target, other = self.random.sample(VARIABLES, 2)
        return self.pick(
            [
                *[f"{name()} = new(@)"] * 6,
                *[f"coin({name()})"] * 4,
                f"{target}, {other} = new(@), new(@)",
                f"{name()} += new(@)",
                f"del {name()}",
                test(),
                f"assert {test()}, {test()}",
                f"[coin({name()}) for {target} in items(@, False) if ({other} := new(@)) for _ in 'xy']",
                f"later(lambda {target}=new(@, False): coin({name()}))",
                f"later((({other} := new(@)) and {name()} for _ in 'xy').__next__)",
                "if coin(): " + self.pick(["raise Stop", *jumps]),
                self.pick(["raise Stop", *jumps]),
            ]
        )

    def block(self, depth, jumps):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, jumps)]
        return ["    " + line for line in lines]

    def statement(self, depth, jumps):
        if depth == 0 or self.random.random() < 0.5:
            return [self.simple_statement(jumps)]
        name, test = self.name, self.test
        block = lambda jumps=jumps: self.block(depth - 1, jumps)
        body = lambda: block([*jumps, "break", "continue"])
        maybe = lambda clause: self.pick([[], [clause, *block()]])
        caught = lambda: "    mark(@ - 1)"
        return self.pick(
            [
                lambda: [f"if {test()}:", *block(), *maybe("else:")],
                lambda: [f"while coin() and {test()}:", *body(), *maybe("else:")],
                lambda: ["while True:", "    if not coin(): break", *body()],
                lambda: [f"for {name()} in items(@):", *body(), *maybe("else:")],
                lambda: [
                    "try:",
                    *block(),
                    "except Exception:",
                    *block(),
                    *maybe("else:"),
                    *maybe("finally:"),
                ],
                lambda: [
                    "try:",
                    *block(),
                    f"except Stop as {name()}:",
                    caught(),
                    *block(),
                    *maybe("except:"),
                ],
                lambda: ["try:", *block(), "finally:", *block()],
                lambda: [
                    *["try:", *block(), f"except* Stop as {name()}:", caught(), *block([])],
                    *["except* Exception:", *block([])],
                ],
                lambda: [f"with swallow(@) as {name()}, swallow(@) as {name()}:", *block()],
                lambda: [
                    "match items(@):",
                    *[f" case [{(twice := name())}] | [_, {twice}] if {test()}:", *block()],
                    *maybe(self.pick([" case _:", f" case [{name()}, _]:"])),
                ],
                lambda: ["def g():", f"    nonlocal {', '.join(VARIABLES)}", *block(["return"]), "later(g)"],
                lambda: ["class K:", f"    coin({name()})"],
            ]
        )()

    def text(self):
        first = self.pick(["c: int", "c = new(@)"]) + "; " + self.pick(["d: int", "d = new(@)"])
        body = [line for _ in range(3) for line in self.block(3, ["return"])]
        lines = ["def f(a, b):", "    " + first, *body, f"    coin({self.name()})"]
        return "\n".join(line.replace("@", str(number)) for number, line in enumerate(lines, 1))

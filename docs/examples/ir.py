"""A whole back end for `livescope.convert`: it traces a function to a small structured IR, and prints it."""

import itertools

import livescope


class Value:
    """The result of an operation. Arithmetic on it adds a line to the IR."""

    def __init__(self, builder):
        self.builder, self.name = builder, f"%{next(builder.numbers)}"

    def __repr__(self):
        return self.name

    def __bool__(self):
        raise TypeError("a traced value has no truth")


def add_operator(name):
    setattr(Value, f"__{name}__", lambda a, b: a.builder.operation(name, a, b))
    setattr(Value, f"__r{name}__", lambda a, b: a.builder.operation(name, b, a))


for operator in "add", "sub", "mul", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge":
    add_operator(operator)


def listed(values):
    return ", ".join("undef" if value is livescope.UNSET else repr(value) for value in values)


class Builder(livescope.Backend):
    def __init__(self):
        self.lines, self.depth, self.numbers = [], 0, itertools.count()

    def is_traced(self, value):
        return isinstance(value, Value)

    def cond(self, test, then, orelse, site):
        results = self.values(len(site.names))
        self.emit(f"{listed(results)} = if {test}  # {', '.join(site.names)}")
        self.region("then", then)
        self.region("else", orelse)
        return results

    def while_loop(self, test, body, state, site):
        results, carried = self.values(len(state)), self.values(len(state))
        self.emit(
            f"{listed(results)} = loop {listed(carried)} from {listed(state)}  # {', '.join(site.names)}"
        )
        self.region("while", lambda: [test(carried)])
        self.region("do", lambda: body(carried))
        return results

    def operation(self, name, *operands):
        result = Value(self)
        self.emit(f"{result} = {name} {listed(operands)}")
        return result

    def region(self, title, run):
        self.emit(f"{title}:")
        self.depth += 1
        self.emit(f"yield {listed(run())}")
        self.depth -= 1

    def values(self, count):
        return tuple(Value(self) for _ in range(count))

    def emit(self, line):
        self.lines.append("  " * self.depth + line)


def trace(fn):
    """The IR of `fn`, with every parameter traced."""
    builder = Builder()
    arguments = builder.values(fn.__code__.co_argcount)
    converted = livescope.convert(fn, builder)
    builder.region(f"{fn.__name__}({listed(arguments)})", lambda: [converted(*arguments)])
    return "\n".join(builder.lines)


def collatz(n):
    steps = 0
    while n != 1:
        if n % 2 == 0:
            n //= 2
        else:
            n = 3 * n + 1
        steps += 1
    return steps


if __name__ == "__main__":
    print(trace(collatz))

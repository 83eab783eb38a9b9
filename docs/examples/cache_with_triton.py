"""Triton compiles a kernel again when a setting changes. It compiles ahead of time, so it needs no GPU."""

import livescope.integrations.triton
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

livescope.integrations.triton.install()

RATE = tl.constexpr(2.0)


@triton.jit
def kernel(pointer: tl.tensor) -> None:
    tl.store(pointer, tl.load(pointer) * RATE)


def build() -> str:
    source = ASTSource(kernel, {"pointer": "*fp32"})
    text: str = triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ttir"]
    return next(line.split()[3] for line in text.splitlines() if "arith.constant" in line)


if __name__ == "__main__":
    before = build()
    RATE = tl.constexpr(3.0)
    print(before, "->", build())

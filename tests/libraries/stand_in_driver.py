"""A Triton driver with no GPU behind it. Kernels are really compiled, and a launch runs nothing."""

import types

from triton.backends.compiler import GPUTarget

DRIVER = types.SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 80, 32),
    get_benchmarker=lambda: lambda call, quantiles: call() or [1.0, 1.0, 1.0],
    launcher_cls=lambda source, metadata: lambda *args: None,
    utils=types.SimpleNamespace(
        get_device_properties=lambda device: {"max_shared_mem": 1 << 20},
        load_binary=lambda *args: (1, 1, 0, 0, 1024),
        unload_module=lambda module: None,
    ),
)

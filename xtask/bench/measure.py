"""One measurement, in a process of its own: `measure.py [MODULE.]FUNCTION [ARGUMENT...]` prints its result as JSON.

Times are in seconds and sizes in bytes. A side is "ours" or "peer"; each imports only its own library.
"""

import contextlib
import ctypes
import functools
import gc
import hashlib
import itertools
import json
import operator
import os
import pathlib
import resource
import signal
import sys
import time
import timeit
import types
import warnings
from importlib import import_module

import workloads
from workloads import kernel


def once_each(work, items):
    gc.collect()
    start = time.perf_counter()
    for item in items:
        work(item)
    return (time.perf_counter() - start) / len(items)


def repeated(statement, **names):
    return min(timeit.repeat(statement, globals={"kernel": kernel, **names}, number=20_000)) / 20_000


def resident():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # else new data hides in pages that were freed earlier
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def autograph():
    from malt.pyct import inspect_utils, naming, parser, qual_names, transformer
    from malt.pyct.static_analysis import activity

    def analyse(function):
        namespace = inspect_utils.getnamespace(function)
        tree, text = parser.parse_entity(function, future_features=())
        entity = transformer.EntityInfo(function.__name__, text, None, (), namespace)
        # It gives up on some statements, which only shortens its time.
        with contextlib.suppress(AttributeError, TypeError):
            activity.resolve(
                qual_names.resolve(tree), transformer.Context(entity, naming.Namer(namespace), None)
            )

    return once_each(analyse, workloads.library_functions())


def resolve(field, passes=1):
    resolve = import_module("livescope").resolve
    functions = workloads.library_functions()
    return [once_each(lambda fn: getattr(resolve(fn), field), functions) for _ in range(passes)][-1]


def annotated_tree(what):
    """`r.tree`, with one annotation asked of every node, or all of them, or all but those of `flow`."""
    ast, livescope, anno = map(import_module, ("ast", "livescope", "livescope.anno"))
    skipped = set() if what == "all" else {key for key in anno.Static if key is not anno.Static.SCOPE}

    def one(function):
        for node in ast.walk(livescope.resolve(function).tree):
            anno.hasanno(node, "live_val")

    def every(function):
        for node in ast.walk(livescope.resolve(function).tree):
            for key in anno.keys(node):
                if key not in skipped:
                    anno.getanno(node, key)

    return once_each(one if what == "one" else every, workloads.library_functions())


def conversion(side):
    """AutoGraph from end to end, on livescope's passes or on its own."""
    if side == "ours":
        sys.path.append(str(pathlib.Path(__file__).parents[2] / "docs/examples"))
        import_module("autograph").change_imports()
    malt, unsupported = import_module("malt"), import_module("malt.core.unsupported_features_checker")
    ast, inspect, textwrap = map(import_module, ("ast", "inspect", "textwrap"))

    def both_convert(function):
        with contextlib.suppress(Exception):
            tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
            unsupported.verify(tree)
            # AutoGraph's own passes fail on these.
            return not any(isinstance(node, ast.AsyncFunctionDef | ast.Try) for node in ast.walk(tree))

    functions = list(filter(both_convert, workloads.library_functions()[::10]))
    return once_each(
        lambda fn: malt.to_graph(fn, recursive=False, experimental_optional_features=None), functions
    )


def small_pass(side, statement):
    """What AutoGraph's templates do for every node that they copy or make."""
    package = "livescope" if side == "ours" else "malt.pyct"
    names = {name: import_module(f"{package}.{name}") for name in ("anno", "qual_names")}
    bare, small = (import_module("ast").parse(text).body[0] for text in ("pass", "a = b.c"))
    return repeated(statement, **names, bare=bare, small=small, key=names["anno"].Basic.ORIGIN)


def flow_growth(scale):
    """Time and memory of `flow.resolve` for 20,000 statements, in functions `scale` times the usual size."""
    ast, flow = import_module("ast"), import_module("livescope.flow")
    flow.resolve(ast.parse(workloads.branching_function(1)))
    trees = [ast.parse(workloads.branching_function(2 * scale)) for _ in range(1000 // scale)]
    before = resident()
    return once_each(flow.resolve, trees) * len(trees), resident() - before


def inspection(side, name):
    module = import_module("livescope.inspect" if side == "ours" else "inspect")
    return once_each(getattr(module, name), workloads.library_functions())


def bind(side):
    if side == "ours":
        return repeated("bind(kernel, 1, 2, bias=3)", bind=import_module("livescope.inspect").bind)
    return repeated("bind(1, 2, bias=3)", bind=import_module("inspect").signature(kernel).bind)


def code_cache(side):
    cache = import_module("livescope.cache" if side == "ours" else "malt.pyct.cache").CodeObjectCache()
    cache[kernel]["options"] = "code"
    return repeated("cache.has(kernel, 'options') and cache[kernel]['options']", cache=cache)


def hit(side):
    decorator = import_module("livescope").cached if side == "ours" else functools.lru_cache
    return repeated("transform(kernel)", transform=decorator(lambda fn: "code"))


def launch(side):
    """A call with two arrays and an int, whose compiled code does nothing."""
    numpy = import_module("numpy")
    if side == "ours":
        describe = {numpy.ndarray: ("dtype", "ndim")}
        call = import_module("livescope").Dispatcher(
            workloads.launch, lambda fn, specs: lambda x, y, n: None, describe=describe
        )
    else:
        call = import_module("numba").njit(lambda x, y, n: None)
    call(array := numpy.ones(8), array, 3)
    return repeated("call(array, array, 3)", call=call, array=array)


def triton_binder(side):
    """Both sides key on each tensor's dtype and alignment, the int's divisibility, and a static keyword."""
    jit = import_module("triton.runtime.jit")
    kernel, tensor = workloads.module_from(workloads.TRITON_KERNEL).kernel, workloads.Tensor()
    tensor.dtype = import_module("triton.language").float32
    if side == "ours":
        livescope = import_module("livescope")
        livescope.register(type(kernel), lambda jit: (jit.fn, (jit.debug, jit.noinline)))
        describe = {workloads.Tensor: lambda t: (t.dtype, t.data_ptr() % 16 == 0), int: lambda n: n % 16 == 0}
        call = livescope.Dispatcher(
            kernel.fn, lambda fn, specs: lambda x, y, n: None, static=["BLOCK"], describe=describe
        )
        return repeated("call(tensor, tensor, 3, BLOCK=64)", call=call, tensor=tensor)
    target = import_module("triton.backends.compiler").GPUTarget("cuda", 80, 32)
    backend = import_module("triton.compiler").make_backend(target)
    bind = jit.create_function_from_signature(kernel.signature, kernel.params, backend)
    statement = (
        "_, specs, options = bind(tensor, tensor, 3, BLOCK=64); kernels.get(key(keys, specs, options))"
    )
    return repeated(statement, bind=bind, tensor=tensor, key=jit.compute_cache_key, keys={}, kernels={})


def checking(check, number=200):
    assert check() and check()
    return min(timeit.repeat(check, number=number)) / number


def guard(what, size):
    function = workloads.graph_of(size) if what == "graph" else workloads.reader_of(what, size)
    is_constant = what == "table" or what == "graph" and sys.version_info >= (3, 12)
    return checking(import_module("livescope").snapshot(function).is_current, 20_000 if is_constant else 50)


def array_guard(side, size):
    """A check of a function that reads a writable array, beside `memcmp` of as many bytes."""
    array, number = import_module("numpy").ones(size // 8), max(1, 20_000_000 // size)
    if side == "peer":
        return checking(functools.partial(operator.eq, array.tobytes(), array.tobytes()), number)
    warnings.simplefilter("ignore", RuntimeWarning)
    return checking(import_module("livescope").snapshot(lambda: array).is_current, number)


def model_guard(side):
    torch, model = import_module("torch"), workloads.module_from(workloads.MODEL).Model(layers=12)
    if side == "ours":
        by_shape = {torch.Tensor: lambda tensor: (tuple(tensor.shape), str(tensor.dtype))}
        return checking(import_module("livescope").snapshot(model.forward, hashers=by_shape).is_current)
    torch.compile(model, backend="eager", fullgraph=True)(x := torch.ones(1, 4, 16))
    [entry] = torch._dynamo.eval_frame._debug_get_cache_entry_list(model.forward.__code__)
    return checking(functools.partial(entry.guard_manager.root.check, {"self": model, "x": x}))


def store(what, condition):
    """One store to a name that a guard does not read, beside one that it does; or making one closure."""
    module = workloads.module_from(workloads.STORES)
    is_current = (
        (lambda: True) if condition == "alone" else import_module("livescope").snapshot(module.f).is_current
    )
    assert is_current() and is_current()
    work, count = getattr(module, f"store_{what}"), 1000
    if condition == "in use":
        return checking(lambda: is_current() and not work(count)) / count
    return checking(lambda: not work(count)) / count


def key_of_graph(side):
    graphs = [workloads.graph_of(4) for _ in range(201)]
    if side == "ours":
        key = import_module("livescope").fingerprint
    else:
        cloudpickle = import_module("cloudpickle")
        for top in graphs:  # else it writes down only the function's name
            cloudpickle.register_pickle_by_value(sys.modules[top.__module__])

        def key(function):
            return hashlib.sha256(cloudpickle.dumps(function)).hexdigest()

    key(graphs.pop())  # what is paid once in a process is not counted, on either side
    return once_each(key, graphs)


def key_of_triton_kernel(side):
    kernels = [workloads.module_from(workloads.TRITON_KERNEL).kernel for _ in range(101)]
    if side == "ours":
        livescope = import_module("livescope")
        livescope.register(type(kernels[0]), lambda jit: (jit.fn, (jit.debug, jit.noinline)))
        key = livescope.fingerprint
    else:

        def key(jit):
            return jit.cache_key

    key(kernels.pop())
    return once_each(key, kernels)


def reader_of_records():
    records = [{"id": number, "weight": 1.5} for number in range(500_000)]
    return lambda: records


def peak_for_records(work):
    """The process's peak of resident memory, in bytes."""
    read = reader_of_records()
    if work == "joblib":
        import_module("joblib").hash(read())
    else:
        getattr(import_module("livescope"), work)(read)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def longest_deafness(work):
    """The most processor time that passes without a signal handler running, over three large containers."""
    take, records = getattr(import_module("livescope"), work), reader_of_records()()
    values, handled = [records, list(range(5_000_000)), set(range(2_000_000))], [time.process_time()]
    signal.signal(signal.SIGALRM, lambda *_: handled.append(time.process_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    result = take(lambda: values)
    signal.setitimer(signal.ITIMER_REAL, 0)
    handled.append(time.process_time())
    del result
    return max(after - before for before, after in itertools.pairwise(handled))


def growth(what, scale):
    """Time and memory for the same number of statements or functions, in pieces `scale` times as large."""
    livescope = import_module("livescope")
    work = livescope.snapshot if what == "graph" else livescope.resolve
    if what == "function":
        items = [fn for _ in range(20) for fn in workloads.file_of(100 // scale, statements=10 * scale)]
    elif what == "file":
        items = [fn for _ in range(100 // scale) for fn in workloads.file_of(30 * scale)]
    else:
        items = [workloads.graph_of(10 * scale) for _ in range(300 // scale)]
    work(workloads.graph_of(2))
    results, before = [], resident()
    seconds = once_each(lambda item: results.append(work(item)), items) * len(items)
    return seconds, resident() - before


def kept_per_function():
    resolve = import_module("livescope").resolve
    functions = workloads.library_functions()
    resolve(kernel)
    before = resident()
    once_each(lambda fn: resolve(fn).references, functions)
    return (resident() - before) / len(functions)


def kept_after_dropping(count):
    livescope = import_module("livescope")
    transform = livescope.cached(lambda fn: (fn, livescope.resolve(fn).references))

    def make_and_drop(count):
        for _ in range(count):
            transform(types.FunctionType(kernel.__code__.replace(), kernel.__globals__))

    make_and_drop(count // 10)  # lets tables and allocators reach their working size
    before = resident()
    make_and_drop(count)
    return resident() - before


if __name__ == "__main__":
    module, _, name = sys.argv[1].rpartition(".")
    print(json.dumps(getattr(import_module(module or "__main__"), name)(*map(json.loads, sys.argv[2:]))))

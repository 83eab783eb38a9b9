import ast
import copy
import gc
import math
import os.path
import types
import weakref

import livescope
import pytest
from livescope import activity, anno, live_values, namespace
from livescope.live_values import Context


class Model:
    size = 3

    def run(self): ...


def returned(tree):
    return tree.body[0].body[-1].value


def resolved(text, context, literals=None):
    """The expression that the function returns."""
    tree = ast.parse(text)
    assert live_values.resolve(tree, context, literals or {}) is tree
    return returned(tree)


def live(node):
    return anno.getanno(node, "live_val", "unknown"), anno.getanno(node, "fqn", None)


UNKNOWN = ("unknown", None)
CONTEXT = Context(
    {"lib": math, "N": 4, "T": {"k": 5}, "MODE": 0, "Model": Model}, {"x": 2.5, "N": 6}, {"m": Model}
)


@pytest.mark.parametrize(
    "body, expected",
    [
        ("return lib", (math, ("math",))),
        ("return lib.pi.real", (math.pi, ("math", "pi", "real"))),
        ("return T['k']", (5, ("T", "['k']"))),
        ("return MODE", ("fast", ("MODE",))),
        ("return MODE.upper", ("fast".upper, ("MODE", "upper"))),
        ("return x.real", (2.5, ("float", "real"))),
        ("return N", (6, ("int",))),
        ("return m.run", (Model.run, ("Model", "run"))),
        ("own = Model(); return own.size", (3, ("Model", "size"))),
        ("alias = lib; return alias.pi", (math.pi, ("math", "pi"))),
        ("from os import path; return path.sep", (os.sep, (os.path.__name__, "sep"))),
        ("return m.dynamic", UNKNOWN),
        ("return undefined.anything", UNKNOWN),
        ("return len", UNKNOWN),
        ("lib = f(); return lib.nope", UNKNOWN),
        ("x += 1; return x", UNKNOWN),
        ("m = f(); return m.run", UNKNOWN),
        ("lib.new = 1; return lib.new", UNKNOWN),
    ],
)
def test_values_and_their_names(body, expected):
    assert live(resolved(f"def f(x, m): {body}", CONTEXT, {"MODE": "fast"})) == expected


def test_an_inner_parameter_hides_an_argument():
    assert live(resolved("def f(x): return lambda x: x", CONTEXT).body) == UNKNOWN


def test_types():
    name = resolved("def f(m): return m", CONTEXT)
    assert (anno.getanno(name, "type"), anno.getanno(name, "type_fqn"), live(name)) == (
        Model,
        ("Model",),
        UNKNOWN,
    )


@pytest.mark.parametrize("base", ["p", "g()"])
def test_a_type_that_the_caller_set(base):
    tree = ast.parse(f"def f(p): return {base}.size.real, p.size")
    marked, other = returned(tree).elts
    anno.setanno(marked.value.value, "type", Model)
    anno.setanno(marked.value.value, "type_fqn", ("pkg", "Model"))
    for _ in range(2):
        live_values.resolve(tree, Context({}), {})
        assert (live(marked), live(other)) == ((3, ("pkg", "Model", "size", "real")), UNKNOWN)


def test_a_second_run_forgets_what_the_first_found():
    tree = live_values.resolve(ast.parse("def f(m): return m.size, lib"), CONTEXT, {})
    for again in (copy.deepcopy(tree), tree):
        size, lib = returned(live_values.resolve(again, Context({}), {})).elts
        assert anno.keys(size) == anno.keys(size.value) == anno.keys(lib) == set()


def test_class_definitions():
    tree = live_values.resolve(ast.parse("class Model: pass\nclass Other: pass"), CONTEXT, {})
    assert [live(node)[0] for node in tree.body] == [Model, "unknown"]


def test_properties_run_once_and_their_errors_come_through():
    class Counted:
        runs = 0

        @property
        def next(self):
            self.runs += 1
            return 1 / (2 - self.runs)

        def __repr__(self):
            raise AssertionError

    context = Context({"c": Counted()})
    assert [live(node)[0] for node in resolved("def f(): return c.next, c.next", context).elts] == [1, 1]
    with pytest.raises(ZeroDivisionError):
        resolved("def f(): return c.next", context)
    with pytest.raises(AttributeError, match="'Counted' object has no attribute nope"):
        resolved("def f(): return c.nope", context)


def test_namespaces_serve_as_the_namespace():
    def function():
        return early, late

    early = 1
    found = resolved("def f(): return early, late", Context(namespace.ClosureNamespace(function)))
    assert [live(node)[0] for node in found.elts] == [1, "unknown"]
    late = 2
    assert live(resolved("def f(): return len", Context(namespace.CellNamespace("math"))))[0] is len


def test_a_bad_context_is_named():
    with pytest.raises(TypeError, match="Context"):
        resolved("def f(): return a", {"a": 1})
    with pytest.raises(TypeError, match=r"arg_types\['m'\] must be a class"):
        resolved("def f(m): return m", Context({}, arg_types={"m": "Model"}))


SAMPLE = """
    import math
    class K:
        scale = 2
        @property
        def costly(self): raise AssertionError
        def f(self, k: "K", n=math.e):
            for i in range(n):
                n = f"{math.pi + i:>{self.scale}}"
            return k.f, self.costly, math.nope
"""


def test_the_tree_of_a_resolution_is_the_files_own(load):
    module = load(SAMPLE)
    result = livescope.resolve(module.K().f)
    with open(module.__file__) as file:
        expected = ast.parse(file.read()).body[1].body[2]
    assert ast.dump(result.tree, include_attributes=True) == ast.dump(expected, include_attributes=True)
    assert result.tree is not result.tree
    compile(ast.Module([copy.deepcopy(result.tree)], []), "<test>", "exec")


def test_the_tree_of_a_resolution_has_every_annotation(load):
    module = load(SAMPLE)
    result = livescope.resolve(module.K().f)
    tree = result.tree
    plain = activity.resolve(ast.parse(ast.unparse(tree)).body[0])
    for node, twin in zip(ast.walk(tree), ast.walk(plain), strict=True):
        assert all(repr(anno.getanno(node, key)) == repr(anno.getanno(twin, key)) for key in anno.keys(twin))
    references = [
        anno.getanno(node, "reference") for node in ast.walk(tree) if anno.hasanno(node, "reference")
    ]
    assert sorted(map(id, references)) == sorted(map(id, result.references))
    assert set(anno.Static.SCOPE.of(tree.args).params.values()) == {tree}
    for variant in (tree, copy.deepcopy(tree)):
        method, costly, missing = variant.body[1].value.elts
        assert live(method) == (module.K.f, ("K", "f")) and anno.getanno(method.value, "type") is module.K
        assert live(costly) == live(missing) == UNKNOWN and live(missing.value) == (math, ("math",))
        assert [anno.getanno(node, "reference").reason for node in (costly, missing)] == [
            "runs_code",
            "no_attribute",
        ]


@pytest.mark.parametrize("is_read", [False, True])
def test_a_tree_that_its_values_refer_to_is_collected(load, is_read):
    class Holder(types.SimpleNamespace):
        pass

    holder = Holder()
    holder.tree = livescope.resolve(load("def f(x): return x").f, args={"x": holder}).tree
    assert not is_read or anno.getanno(holder.tree.body[0].value, "live_val") is holder
    holder = weakref.ref(holder)
    gc.collect()
    assert holder() is None

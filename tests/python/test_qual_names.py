import ast
import copy
import pathlib
import pickle
import random
import struct

import pytest
from livescope import anno, qual_names
from livescope.qual_names import QN, CallerMustSetThis, Literal, Symbol, from_str

A, B = QN("a"), QN("b")


def item(key):
    return QN(A, subscript=QN(Literal(key)))


@pytest.mark.parametrize(
    "name, text, pieces, traits",
    [
        (A, "a", ("a",), {"is_symbol", "is_simple"}),
        (QN(Literal("k")), "'k'", (Literal("k"),), {"is_simple"}),
        (QN(A, attr="b"), "a.b", (A, "b"), {"is_composite", "has_attr"}),
        (QN(A, subscript=B), "a[b]", (A, B), {"is_composite", "has_subscript"}),
    ],
)
def test_each_shape(name, text, pieces, traits):
    questions = ("is_symbol", "is_simple", "is_composite", "has_attr", "has_subscript")
    assert (str(name), repr(name), name.qn) == (text, text, pieces)
    assert {question for question in questions if getattr(name, question)()} == traits


def test_relatives():
    name = from_str("a.b[c.d][0].e")
    assert (str(name.parent), name.attr, name.ssf()) == ("a.b[c.d][0]", "e", "a_b_sub_c_d_sub_0_e")
    assert name.owner_set == {from_str(text) for text in ("a", "a.b", "a.b[c.d]", "a.b[c.d][0]")}
    assert name.support_set == {A, QN("c")}
    assert Symbol("a").name == "a"


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: QN(A, attr="b", subscript=B), "not both"),
        (lambda: QN("a", attr="b"), "base must be a QN"),
        (lambda: QN("a", subscript=B), "base must be a QN"),
        (lambda: QN(A, attr=B), "attr may only be a string"),
        (lambda: QN(A, subscript="b.c"), "not one symbol"),
        (lambda: QN(A, subscript=0), "subscript must be a QN"),
        (lambda: QN(1), "string or a Literal"),
        (lambda: QN("a.b"), "from_str"),
        (lambda: QN(Literal([])), "not list"),
        (lambda: A.parent, "simple name"),
        (lambda: A.attr, "non-attribute"),
        (lambda: from_str("f().a"), "not a qualified name"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_keys_print_by_repr_and_give_identifiers():
    chance = random.Random(1)
    keys = [
        None,
        ...,
        True,
        -(10**30),
        2.5j,
        -1j,
        1e16,
        1e-5,
        5e-324,
        1e999,
        "",
        "\ud800",
        "'",
        "'\"",
        bytes(range(256)),
    ]
    keys += ["".join(map(chr, range(0x250))), "\u0301\u2028\U0001f600\U000e0001"]
    keys += [struct.unpack("d", chance.randbytes(8))[0] for _ in range(2000)]
    keys += [chance.getrandbits(53) / 2 ** chance.randrange(70) for _ in range(2000)]
    for key in keys:
        assert str(item(key)) == f"a[{key!r}]"
        assert item(key).ssf().isidentifier() and QN(Literal(key)).ssf().isidentifier()


def test_identity_and_order():
    names = [
        from_str(text) for text in ("a[True]", "a[1]", "a_b", "a[1.0]", "a[-1]", "a['b']", "a[b]", "a.b", "a")
    ]
    assert len(set(names)) == len(names)
    assert sorted(names) == sorted(names, key=str)
    assert from_str(' a [ "b" ] ') == item("b") and from_str(r"a['\ud800']") == item("\ud800") and A != "a"


def test_as_nodes():
    name = from_str("a.b[c[-1]]")
    assert name.ast().ctx is name.ast().value.ctx is CallerMustSetThis
    assert anno.Basic.QN.of(qual_names.resolve(name.ast())) == name
    store = ast.Module([ast.Assign([from_str("a[b[-1]]").ast(ast.Store())], ast.Constant(7))], [])
    space = {"a": {}, "b": ["k"]}
    eval(compile(ast.fix_missing_locations(store), "<test>", "exec"), space)
    assert space["a"] == {"k": 7}


def test_pickles_and_copies():
    long = from_str("a" + ".b" * 2000)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        assert pickle.loads(pickle.dumps([long, item(1.0)], protocol)) == [long, item(1.0)]
    assert copy.copy(long) == copy.deepcopy(long) == long


def test_pickles_of_the_first_release_open():
    stored = pickle.loads((pathlib.Path(__file__).parent / "fixtures" / "qual_names-0.1.pickle").read_bytes())
    assert stored == [
        from_str("a.b[c['k']][-1][1.0][True][None][b'x']"),
        Literal(3),
        Symbol("s"),
        anno.Basic.QN,
    ]


def test_the_pass_names_the_callers_nodes():
    tree = ast.parse("lambda p: (a.b[0], f().c, d[1:2], e[i + 1], 's'.join)")
    assert qual_names.resolve(tree) is tree
    found = {str(anno.Basic.QN.of(node)) for node in ast.walk(tree) if anno.Basic.QN.exists(node)}
    assert found == {"p", "a", "a.b", "a.b[0]", "f", "d", "e", "i"}


def test_running_again_forgets_a_name_that_an_edit_removed():
    node = qual_names.resolve(ast.parse("a.b").body[0].value)
    node.value = ast.Constant(1)
    assert not anno.Basic.QN.exists(qual_names.resolve(node))


def test_a_string_as_the_subscript_is_a_symbol():
    assert QN(A, subscript="b") == QN(A, subscript=B)


@pytest.mark.parametrize("text", ["a[-1]", "a[-1.5]", "a[-0.0]", "a[-2j]", "a[0]", "a[b[-1]].c"])
def test_the_nodes_of_a_name_are_those_that_the_parser_gives(text):
    assert ast.dump(from_str(text).ast(ast.Load())) == ast.dump(ast.parse(text, mode="eval").body)

import ast
import copy
import gc
import math
import pickle
import weakref

import pytest
from livescope import anno


@pytest.fixture
def node():
    return ast.parse("a").body[0].value


def test_set_get_and_delete(node):
    anno.setanno(node, ("any", 1), None)
    assert anno.hasanno(node, ("any", 1)) and anno.getanno(node, ("any", 1), default=7) is None
    assert anno.getanno(node, "other", None) is None and anno.keys(node) == {("any", 1)}
    for use in (anno.getanno, anno.delanno):
        with pytest.raises(KeyError, match="other"):
            use(node, "other")
    anno.delanno(node, ("any", 1))
    assert anno.keys(node) == frozenset()
    for use in (anno.getanno, anno.delanno):
        with pytest.raises(AttributeError):
            use(node, "other")


def test_enum_keys(node):
    key = anno.Static.BODY_SCOPE
    assert (key.exists(node), key.of(node), key.of(node, 3), repr(key)) == (False, None, 3, "BODY_SCOPE")
    key.add_to(node, 1)
    assert key.of(node) == 1 and not anno.NodeAnno.BODY_SCOPE.exists(node)


def test_fields_are_separate(node):
    other = ast.Pass()
    anno.setanno(node, "k", 1, field_name="mine")
    anno.copyanno(node, other, "k")
    assert not anno.hasanno(node, "k") and not anno.keys(other)
    anno.copyanno(node, other, "k", field_name="mine")
    anno.dup(other, {"k": "j"}, field_name="mine")
    assert dict(other.mine) == {"k": 1, "j": 1}


def test_a_dictionary_left_by_pyct_is_used(node):
    setattr(node, "___pyct_anno", theirs := {"k": 1})
    anno.setanno(node, "j", anno.getanno(node, "k"))
    assert theirs == {"k": 1, "j": 1}


def test_dup_ends_on_a_cycle(node):
    loop = ast.List([node], ast.Load())
    loop.elts.append(loop)
    anno.setanno(node, "from", 1)
    anno.dup(loop, {"from": "to"})
    assert anno.getanno(node, "to") == 1 and not anno.keys(loop)


def test_an_annotated_tree_is_still_a_plain_tree():
    tree = ast.parse("a + 1", mode="eval")
    before = ast.dump(tree)
    anno.setanno(tree.body, anno.Basic.ORIGIN, [1])
    assert (ast.dump(tree), ast.unparse(tree), tree.body._fields) == (before, "a + 1", ast.BinOp._fields)
    assert eval(compile(tree, "<test>", "eval"), {"a": 1}) == 2
    assert anno.Basic.ORIGIN.of(pickle.loads(pickle.dumps(tree)).body) == [1]


def test_a_deep_copy_copies_all_but_live_values(node):
    for key, value in {"live_val": math, "notes": [1], "self": node}.items():
        anno.setanno(node, key, value)
    twin = copy.deepcopy(node)
    anno.getanno(twin, "notes").append(2)
    assert anno.getanno(twin, "live_val") is math and anno.getanno(node, "notes") == [1]
    assert anno.getanno(twin, "self") is not node


def test_a_cycle_through_an_annotation_is_collected():
    node = ast.Pass()
    anno.setanno(node, "self", node)
    alive = weakref.ref(node)
    del node
    gc.collect()
    assert alive() is None

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.conditions import MAX_LENGTH, abbreviation, compile_with, expression

SCOPE = {
    "self": Tensor("INT8", (2, 3), strides=(1, 2)),
    "other": Scalar("DOUBLE", 0.1),
    "wide": Tensor("UINT32", (3,)),
    "absent": None,
    "mode": 2,
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("promote(self.dtype, UINT8)", "INT16"),
        ("promote_scalar(self.dtype, other.dtype)", "FLOAT"),
        ("self.dtype in INTS - WIDE_UNSIGNED and wide.dtype in FLOATS | (UINT32,)", True),
        ("1 <= self.rank < 2", False),
        ("broadcast(self.shape, wide.shape)", (2, 3)),
        ("size(self.shape[-1:])", 3),
        ("self.strided and not wide.strided", True),
        ("FLOAT if mode in (1, 2) else DOUBLE", "FLOAT"),
        ("rounded(other.value, FLOAT16)", 0.0999755859375),
        ("(fits(127.9, INT8), fits(128, INT8), fits(-0.5, UINT8), fits(1e300, FLOAT16))", (True, False, True, True)),
        ("(is_scalar(other), is_scalar(self), null(absent))", (True, False, True)),
        ("(all_in((INT8, BOOL), INTS), any_in((INT8, BOOL), INTS), same(1, 1, 2))", (False, True, False)),
        ("mode - -1", 3),
        ("self.rank\n  == 2  # a comment", True),
    ],
)
def test_values(text, value):
    assert expression(text).value(SCOPE) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("absent.dtype == FLOAT", None),
        ("not absent.dtype == FLOAT", None),
        ("not castable(promote(self.dtype, wide.dtype), FLOAT)", None),
        ("other.rank == 0 or mode == 2", True),
        ("other.rank == 0 or mode == 1", None),
        ("other.rank == 0 and mode == 1", False),
        ("other.rank == 0 and True", None),
        ("nobody == 1", None),
        ("promotable(self.dtype, wide.dtype)", False),
    ],
)
def test_a_part_without_a_value_leaves_the_condition_undecided(text, value):
    assert expression(text).value(SCOPE) is value


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('true')",
        "open('x')",
        "self.__class__",
        "().__class__.__bases__",
        "self.dtype.upper()",
        "(lambda: 1)()",
        "[x for x in INTS]",
        "9 ** 9 ** 9",
        "1 << 99999999999",
        "'a' * 99999999999",
        "f'{self}'",
        "(x := 1)",
        "len(*INTS)",
        "1); import os; (1",
        "",
        "\0",
        "(" * 1900 + "1" + ")" * 1900,
        "not " * 900 + "1",
        "-" * 3000 + "1",
        "1" * (MAX_LENGTH + 1),
    ],
    ids=lambda text: repr(text[:24]),
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError):
        expression(text)


def test_size_cannot_be_made_to_repeat_text_or_grow():
    assert expression("size(('a', 99999999999))").value({}) is None
    assert expression(f"size(({', '.join(['9' * 70] * 50)}))").value({}) is None


def defined(**texts):
    return dict(abbreviation(head, text) for head, text in texts.items())


def test_abbreviations_take_arguments_without_capturing_names():
    names = dict([abbreviation("rank(t)", "t.rank"), abbreviation("both(t, self)", "(rank(self), rank(t))")])
    assert compile_with("both(self, wide)", names).value(SCOPE) == (1, 2)
    with pytest.raises(InputError, match="takes 2 arguments"):
        compile_with("both(self)", names)


def test_abbreviations_cannot_explode_or_loop():
    doubling = defined(a0="mode", **{f"a{n}": f"(a{n - 1}, a{n - 1})" for n in range(1, 60)})
    for names, text in ((doubling, "a59"), (defined(a="b", b="a"), "a")):
        with pytest.raises(InputError, match="limit"):
            compile_with(text, names)


atoms = st.sampled_from(["True", "False", "mode == 2", "mode < 2", "mode in (1, 3)"])
formulas = st.recursive(
    atoms.map(lambda text: (text, text in ("True", "mode == 2"))),
    lambda parts: st.one_of(
        parts.map(lambda a: (f"(not {a[0]})", not a[1])),
        st.builds(lambda a, b: (f"({a[0]} and {b[0]})", a[1] and b[1]), parts, parts),
        st.builds(lambda a, b: (f"({a[0]} or {b[0]})", a[1] or b[1]), parts, parts),
        st.builds(lambda a, b, c: (f"({a[0]} if {b[0]} else {c[0]})", a[1] if b[1] else c[1]), parts, parts, parts),
    ),
    max_leaves=12,
)


@given(formulas)
def test_working_out_constants_early_changes_no_answer(formula):
    text, truth = formula
    assert expression(text).value(SCOPE) is truth


words = "self other mode INTS FLOAT size kind fits broadcast . dtype shape value ( ) [ ] : , - | not in and == 1 'a'"


@given(st.one_of(st.text(max_size=30), st.lists(st.sampled_from(words.split()), max_size=8).map(" ".join)))
def test_any_text_is_refused_or_has_an_answer(text):
    try:
        condition = expression(text)
    except InputError:
        return
    assert condition.holds(SCOPE) in (True, False)


def test_lists_and_axes():
    scope = {"x": (Tensor("FLOAT", (2, 3)), Tensor("INT8", (4,), strides=(2,))), "gaps": (None,), "dims": (0, -1)}
    values = {
        "(x.dtypes, x.ranks, x[1].shape, sum(x.sizes), x.strided)": (("FLOAT", "INT8"), (2, 1), (4,), 10, True),
        "(has_null(x), has_null(gaps), len(dims))": (False, True, 2),
        "x[0].shape[:-1] + (x[0].shape[-1] // 2,)": (2, 1),
        "(extents((2, 3, 5), dims), without((2, 3, 5), dims))": ((2, 5), (3,)),
        "(are_axes(dims, 0), are_axes(2, 2), repeats(dims, 1), repeats(dims, 2))": (True, False, True, False),
        "gaps.dtypes": None,
        "dims * 99999999999": None,
    }
    assert {text: expression(text).value(scope) for text in values} == values


OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}


def worked(left, sign, right):
    undefined = None in (left[1], right[1]) or (sign in ("//", "%") and right[1] == 0)
    return f"({left[0]} {sign} {right[0]})", None if undefined else OPERATIONS[sign](left[1], right[1])


sums = st.recursive(
    st.integers(-9, 9).map(lambda n: (f"({n})", n)) | st.sampled_from([("self.size", 6), ("absent.rank", None)]),
    lambda parts: st.builds(worked, parts, st.sampled_from(list(OPERATIONS)), parts),
    max_leaves=10,
)


@given(sums)
def test_arithmetic_is_pythons_and_a_division_by_zero_is_undecided(formula):
    text, value = formula
    assert expression(text).value(SCOPE) == value


def test_products_cannot_grow_without_bound():
    assert expression(" * ".join(["9" * 70] * 50)).value({}) is None

"""The first phase against the pages."""

import ctypes
import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.standin.child import in_child, run
from tests.standin.driver import BF16, CODES, COMPLEX32, Device, blank, scalar

PAGE_NAMES = {"f32": "f4", "f16": "f2", "f64": "f8", "bf16": BF16, "bool": "?", "c64": "c8", "c128": "c16"}
PAGE_NAMES |= {"s8": "i1", "u8": "u1", "s16": "i2", "u16": "u2", "s32": "i4", "u32": "u4", "s64": "i8", "u64": "u8"}


def t(dtype, *shape):
    return blank(shape, dtype)


def s(dtype):
    return scalar(1, dtype)


def statuses(calls):
    device = Device()
    return [device.call(*call, launch=False).status for call in calls]


def gt_broadcast(dtype, *shape):
    return "aclnnGtTensor", t(dtype, *shape), t(dtype, *[2] * 6), t("?", *[2] * 6)


# Each row: a call that the pages allow, and its twin that breaks one condition.
TWINS = [
    (("aclnnAbs", t("u1"), t("u1")), ("aclnnAbs", t("u2"), t("u2"))),
    (("aclnnAbs", t("f2"), t("f2")), ("aclnnAbs", t("f2"), t("f4"))),
    (("aclnnAbs", t("f4", 1), t("f4", 1)), ("aclnnAbs", t("f4", 1), t("f4"))),
    (("aclnnAbs", t("f4", 0), t("f4", 0)), ("aclnnAbs", t("f4", 0), t("f2", 0))),
    (("aclnnAbs", *[t("f4", *[1] * 8)] * 2), ("aclnnAbs", *[t("f4", *[1] * 9)] * 2)),
    (("aclnnAbs", t("f4"), t("f4")), ("aclnnAbs", t("f4"), replace(t("f4"), format=0))),
    (("aclnnBitwiseNot", t("?"), t("?")), ("aclnnBitwiseNot", t("f4"), t("f4"))),
    (("aclnnInplaceClampMax", t("f4", 1), s("?")), ("aclnnInplaceClampMax", t("f4"), s("?"))),
    (("aclnnInplaceClampMax", t("i1", 1), s("i8")), ("aclnnInplaceClampMax", t("i1", 1), s("f2"))),
    (("aclnnClampMax", t("i4", 1), s("f8"), t("f2", 1)), ("aclnnClampMax", t("i4", 1), s("f8"), t("i8", 1))),
    (("aclnnInplaceThreshold", t("f4"), s("f4"), s("i8")), ("aclnnInplaceThreshold", t("f4"), s("f4"), s("f8"))),
    (("aclnnInplaceThreshold", t("i4"), s("i1"), s("i8")), ("aclnnInplaceThreshold", t("i4"), s("i1"), s("f2"))),
    (("aclnnGtTensor", t("u4"), t("u4"), t("u8")), ("aclnnGtTensor", t("u4"), t("u8"), t("u8"))),
    (("aclnnInplaceGtTensor", t("f4", 0), t("f4", 1)), ("aclnnInplaceGtTensor", t("f4", 0), t("f4", 2))),
    (("aclnnInplaceGtTensor", t("f4", 2), t("f4", 1)), ("aclnnInplaceGtTensor", t("f4", 1), t("f4", 2))),
    (gt_broadcast("f8", 2, 1, 2, 2, 1, 1), gt_broadcast("f8", 2, 1, 2, 1, 2, 1)),
    (gt_broadcast("f4", 2, 1, 2, 1, 2, 1), gt_broadcast("i2", 2, 1, 2, 1, 2, 1)),
    (("aclnnInplaceAdd", t("i4"), t("i1"), s("i8")), ("aclnnInplaceAdd", t("i4"), t("i1"), s("f4"))),
    (("aclnnMuls", t("f2"), s("f4"), t("f2")), ("aclnnMuls", t("f2"), s("f4"), t("f4"))),
    (("aclnnExp", t("f4"), t("c8")), ("aclnnExp", t("i8"), t("c8"))),
    (("aclnnLog1p", t("i4"), t("f2")), ("aclnnLog1p", t("i4"), t("i4"))),
    (("aclnnInplaceLeakyRelu", t("f8"), s("f4")), ("aclnnLeakyRelu", t("f8"), s("f4"), t("f8"))),
]


def test_each_condition_broken_alone():
    assert run(statuses, [call for twins in TWINS for call in twins], pages="9.1.0") == [0, 161002] * len(TWINS)


VARYING = {
    "bfloat16": ("aclnnAbs", t(BF16), t(BF16)),
    "complex64": ("aclnnAbs", t("c8"), t("f4")),
    "complex32": ("aclnnAbs", t(COMPLEX32), t("f2")),
    "complex-out": ("aclnnGtTensor", t("f4"), t("f4"), t("c8")),
    "unsigned-in-place": ("aclnnInplaceGtTensor", t("u2"), t("u2")),
    "wider-out": ("aclnnClampMax", t("f2", 1), s("f2"), t("f4", 1)),
    "bool-bound": ("aclnnClampMax", t("f2", 1), s("?"), t("f2", 1)),
}


@pytest.mark.parametrize(
    ("pages", "product", "refused"),
    [
        ("baseline", "a2", "complex64 complex32 complex-out unsigned-in-place"),
        ("baseline", "310b", "bfloat16 complex64 complex32 complex-out unsigned-in-place"),
        ("8.5.0", "a3", "complex32 wider-out"),
        ("8.5.0", "950", "complex32 bool-bound"),
        ("8.5.0", "910", "bfloat16 complex64 complex32"),
        ("9.0.0", "a2", ""),
        ("9.1.0", "310p", "bfloat16 complex64 complex32"),
        ("9.1.0", "950", ""),
    ],
)
def test_what_differs_between_releases_and_products(pages, product, refused):
    found = run(statuses, list(VARYING.values()), pages=pages, product=product)
    assert dict(zip(VARYING, found, strict=True)) == {name: 161002 * (name in refused.split()) for name in VARYING}


@in_child()
def test_null_wins_over_every_other_fault():
    device, wrong = Device(), [t("c8"), s("c8"), s("c8"), t("?", 2)]
    for position in range(4):
        assert device.call("aclnnThreshold", *wrong[:position], None, *wrong[position + 1 :]).status == 161001
    self, word = ctypes.c_void_p(device.describe(t("c8"), None)), ctypes.byref(ctypes.c_uint64())
    assert device.operators.aclnnAbsGetWorkspaceSize(self, self, None, word) == 161001
    assert device.operators.aclnnAbsGetWorkspaceSize(self, self, word, None) == 161001
    assert device.operators.aclnnAbsGetWorkspaceSize(self, self, word, word) == 161002


def promotion_table(function):
    codes = {name: CODES[np.dtype(dtype)] for name, dtype in PAGE_NAMES.items()} | {"c32": CODES[COMPLEX32]}
    names = {code: name for name, code in codes.items()} | {-1: "x"}
    promote = getattr(Device().operators, function)
    return {(row, column): names[promote(codes[column], codes[row])] for row, column in itertools.product(codes, codes)}


@pytest.mark.parametrize(
    ("page", "function"), [("tensor-tensor", "promote_tensors"), ("tensor-scalar", "promote_with_scalar")]
)
def test_every_cell_of_the_promotion_tables(page, function, reference):
    text = (reference / "pages" / "rules" / f"promotion-{page}.md").read_text("utf-8").replace("×", "x")
    header, _, *rows = [re.findall(r"[^|*\s]+", line) for line in text.splitlines() if line.startswith("|")]
    table = {(row[0], column): cell for row in rows for column, cell in zip(header[1:], row[1:], strict=True)}
    assert run(promotion_table, function) == table


def test_arithmetic_pages_that_differ_by_product():
    calls = [
        ("aclnnMuls", t(BF16), s(BF16), t(BF16)),
        ("aclnnInplaceMuls", t(BF16), s(BF16)),
        ("aclnnLeakyRelu", t("f8"), s("f4"), t("f8")),
    ]
    assert run(statuses, calls, pages="9.1.0", product="910") == [161002, 0, 0]
    assert run(statuses, calls, pages="9.1.0", product="a2") == [0, 0, 161002]

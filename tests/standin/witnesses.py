"""For each fault, a valid or deliberately invalid call that shows it, and a neighbouring call that must not."""

import hashlib
import math
from ctypes import c_bool, c_int, c_int64
from dataclasses import replace

import numpy as np

from tests.standin.driver import BF16, Device, Tensor, blank, dense, ints, junk, scalar, strided, tensor_list

INF, NAN = math.inf, math.nan
GRID = [[1, -2, 3], [-4, 5, -6]]


def seen(result):
    """All that a caller can observe, without the text."""
    contents = hashlib.sha256(b"".join(storage.tobytes() for storage in result.storages)).hexdigest()
    return result.status, result.sync, result.guards_intact, contents


def call(api, *arguments, **options):
    """Arguments that are costly to make come as functions."""
    return lambda device: seen(device.call(api, *(a() if callable(a) else a for a in arguments), **options))


def unary(api, tensor, *scalars, out=None, **options):
    def run(device):
        self = tensor() if callable(tensor) else tensor
        return call(api, self, *scalars, blank(self.shape, out or self.storage.dtype), **options)(device)

    return run


def absolute(tensor, **options):
    return unary("aclnnAbs", tensor, **options)


def invert(tensor):
    return unary("aclnnBitwiseNot", tensor)


def clamp(tensor, bound, dtype, **options):
    return unary("aclnnClampMax", tensor, scalar(bound, dtype), **options)


def threshold(tensor, limit, value=9, **options):
    dtype = tensor.storage.dtype if tensor.storage.dtype != "f8" else "f4"
    return unary("aclnnThreshold", tensor, scalar(limit, dtype), scalar(value, dtype), **options)


def greater(self, other, out="?", **options):
    return call("aclnnGtTensor", self, other, blank(np.broadcast_shapes(self.shape, other.shape), out), **options)


def adds(self, other):
    return unary("aclnnAdds", self, scalar(other, "i4"), scalar(1, "i4"), out="i4")


def add(self, other, out):
    return call("aclnnAdd", dense([self], "f4"), dense([other], "f4"), scalar(1, "f4"), blank([1], out))


def in_place_threshold(tensor):
    return call("aclnnInplaceThreshold", tensor, scalar(0, "f4"), scalar(9, "f4"))


def in_place_clamp(tensor):
    return call("aclnnInplaceClampMax", tensor, scalar(2, "f4"))


def ramp(*shape, dtype="f4"):
    return lambda: dense((np.arange(math.prod(shape), dtype="i4") * 37 % 101 - 50).astype(dtype).reshape(shape))


def overlapping(rank):
    shape = (2,) * rank
    out = Tensor(junk(32, "f4"), shape, (*(2,) * (rank - 2), 1, 1))
    return call("aclnnAbs", dense(np.ones(shape), "f4"), out)


def one_element(rows):
    return greater(strided(np.ones((rows, 64)), (1, rows), "f4"), dense([2], "f4"))


def two_rows(stride):
    return absolute(strided([[1, 2], [3, 4]], (stride, 1), "i1"))


def two_distant_elements(stride):
    """Neither side touches the memory between them."""

    def run(device):
        self = device.describe(Tensor(junk(1, "i1"), (2,), (stride,), 0, (stride + 1,)), device.malloc(stride + 1))
        out = device.describe(blank([2], "i1"), device.malloc(2))
        status, size, executor = device.first_phase("aclnnAbs", self, out)
        return status, device.second_phase("aclnnAbs", executor, device.malloc(size), size), sync(device)

    return run


def sync(device):
    return device.rt.synchronize_stream(device.stream)


def in_turn(*steps):
    return lambda device: [step(device) for step in steps]


def after_repeat(tensor):
    """Whether a workspace that was wiped after its call stays so through the same call again."""

    def run(device):
        absolute(tensor, keep=True)(device)
        address, size = device.kept[-1]
        assert device.rt.memset(address, size, 0, size) == 0
        return absolute(tensor)(device), device.download(address, size)[0].tobytes()

    return run


def has_symbol(name):
    return lambda device: hasattr(device.operators, name)


def runtime_answers(device):
    return device.rt.free(device.malloc(8))


def narrow(rows):
    return absolute(lambda: dense(np.ones((rows, 1, 2), "i1")), timeout=20)


TRANSPOSED = strided(GRID, (1, 2), "f4")
NARROW = (narrow(1_000_001), narrow(1_000_000))
BROKEN = (absolute(dense([1], "f4")), runtime_answers)
IN_PLACE_GREATER = call("aclnnInplaceGtTensor", dense([1], "i4"), dense([0], "i4"))
ALL_CORES = 48 * 4096


def total(count, dtype=0):
    return call("aclnnReduceSum", dense(np.ones(count), "f4"), ints(0), c_bool(False), c_int(dtype), blank((), "f4"))


def sort(values, stable):
    outputs = blank((len(values),), "f4"), blank((len(values),), "i8")
    return call("aclnnSort", dense(values, "f4"), c_bool(stable), c_int64(0), c_bool(False), *outputs)


def add_lists(count):
    x, out = (
        tensor_list(*(make() for _ in range(count))) for make in (lambda: dense([1], "i4"), lambda: blank((1,), "i4"))
    )
    return call("aclnnForeachAddList", x, x, dense(1, "i4"), out)


def nonzero(count):
    return call("aclnnNonzero", dense(np.ones(count), "f4"), blank((count, 1), "i8"))


WITNESSES = {
    "int-via-float32": (threshold(dense([2**24 + 1], "i4"), 0), threshold(dense([2**24], "i4"), 0)),
    "int-via-float32:int64-via-float64": (
        greater(dense([2**53 + 1], "i8"), dense([2**53], "i8")),
        greater(dense([2**53], "i8"), dense([2**53 - 1], "i8")),
    ),
    "scalar-via-float32": (clamp(dense([2**30], "i4"), 2**24 + 1, "i4"), clamp(dense([2**24 + 1], "i4"), 2**30, "i4")),
    "scalar-narrowed-early": (
        unary("aclnnAdds", dense([1], "f2"), scalar(2049, "f4"), scalar(1, "f4"), out="f4"),
        unary("aclnnAdds", dense([1], "f2"), scalar(2048, "f4"), scalar(1, "f4"), out="f4"),
    ),
    "scalar-narrowed-early:integer-wraps": (adds(dense([1], "i1"), 300), adds(dense([1], "i1"), 127)),
    "scalar-bits-misread": (clamp(dense([3], BF16), 1, "f4"), clamp(dense([3], BF16), 1, "f8")),
    "compute-in-out-dtype": (add(2049, -2048, "f2"), add(2049, -2048, BF16)),
    "compute-in-out-dtype:comparison": (
        greater(dense([2049], "f4"), dense([2048], "f4"), "f2"),
        greater(dense([2049], "f4"), dense([2048], "f4"), "f4"),
    ),
    "wrong-promotion": (
        greater(dense([1], "f2"), dense(0.9999, "f4")),
        greater(dense([1], "f2"), dense([0.9999], "f4")),
    ),
    "wrong-promotion:other-as-self": (
        greater(dense([1], "i1"), dense([255], "u1")),
        greater(dense([1], "i1"), dense([255], "i2")),
    ),
    "nan-wrong-branch": (greater(dense([NAN], "f2"), dense([0], "f2")), greater(dense([NAN], "f4"), dense([0], "f4"))),
    "nan-wrong-branch:bound-returned": (clamp(dense([NAN], "f4"), 1, "f4"), clamp(dense([INF, 0], "f4"), 1, "f4")),
    "boundary-equality": (threshold(dense([2], "f4"), 2), threshold(dense([1.9999999, 2.0000002], "f4"), 2)),
    "signed-zero-lost": (absolute(dense([-0.0], "f2")), absolute(dense([0.0, -6e-8], "f2"))),
    "inf-saturated": (absolute(dense([-INF], "f2")), absolute(dense([-INF], "f4"))),
    "missing-bound-finite": (clamp(dense([-INF], "f4"), 1, "f4"), clamp(dense([-3.4e38], "f4"), 1, "f4")),
    "missing-bound-finite:int64": (
        clamp(dense([-(2**31) - 1], "i8"), 1, "i8"),
        clamp(dense([-(2**31)], "i8"), 1, "i8"),
    ),
    "intermediate-overflow": (absolute(dense([1e30j], "c8"), out="f4"), absolute(dense([3 + 4j], "c8"), out="f4")),
    "intermediate-overflow:masked-blend": (
        unary("aclnnLeakyRelu", dense([INF], "f4"), scalar(0.5, "f4")),
        unary("aclnnLeakyRelu", dense([3e38, -3e38], "f4"), scalar(0.5, "f4")),
    ),
    "subnormal-flushed": (
        greater(dense([1.1e-38], "f4"), dense([0], "f4")),
        greater(dense([1.2e-38], "f4"), dense([0], "f4")),
    ),
    "wrong-rounding-mode": (clamp(dense([9999], "f2"), 2049, "f4"), clamp(dense([9999], "f2"), 2051, "f4")),
    "wrong-rounding-mode:truncate": (clamp(dense([999], BF16), 259, "f4"), clamp(dense([999], BF16), 257, "f4")),
    "range-local-inaccuracy": (unary("aclnnExp", dense([0.785], "f4")), unary("aclnnExp", dense([0.7, 0.9], "f4"))),
    "range-local-inaccuracy:naive-log1p": (
        unary("aclnnLog1p", dense([1e-6], "f4")),
        unary("aclnnLog1p", dense([0.5, 3], "f4")),
    ),
    "small-int-path-wrong": (threshold(dense([128], "u1"), 1), threshold(dense([0, 127], "u1"), 1)),
    "small-int-path-wrong:abs-saturates": (absolute(dense([-128], "i1")), absolute(dense([-127], "i1"))),
    "small-int-path-wrong:bool-not-bitwise": (invert(dense([False], "?")), invert(dense([0], "u1"))),
    "operand-strides-ignored": (
        greater(dense(np.zeros((2, 3)), "f4"), strided([[1, -1, -1], [1, 1, 1]], (1, 2), "f4")),
        greater(TRANSPOSED, strided([[1, -1, -1], [1, 1, 1]], (1, 2), "f4")),
    ),
    "zero-stride-skipped": (absolute(strided([[1, 2]] * 2, (0, 1), "f4")), absolute(strided([[1, 2]], (0, 1), "f4"))),
    "strided-output-as-dense": (in_place_clamp(strided(GRID, (6, 2), "f4")), clamp(TRANSPOSED, 2, "f4")),
    "overlapping-output-fault": (overlapping(6), overlapping(5)),
    "storage-shape-confused": (
        threshold(replace(dense(GRID, "f4"), storage_shape=(6,)), 0),
        in_turn(threshold(dense(GRID, "f4"), 0), threshold(TRANSPOSED, 0)),
    ),
    "storage-shape-confused:offset-ignored": (
        invert(strided(GRID, (3, 1), "i4", offset=1)),
        invert(strided(GRID, (1, 2), "i4", offset=1)),
    ),
    "inplace-read-after-write": (
        in_place_threshold(strided([[1, 2], [3, 4]], (1, 2), "f4")),
        threshold(strided([[1, 2], [3, 4]], (1, 2), "f4"), 0),
    ),
    "broadcast-merge-offset": (
        greater(ramp(2, 3, 1, 5, 1, 3, 1, 2)(), ramp(2, 3, 4, 1, 2, 1, 3, 1)()),
        in_turn(
            greater(ramp(2, 3, 1, 5, 1)(), ramp(2, 3, 4, 1, 2)()),
            greater(ramp(3, 1, 5, 1, 3, 1, 2)(), ramp(3, 4, 1, 2, 1, 3, 1)()),
        ),
    ),
    "one-element-operand": (greater(dense([1], "i8"), dense(0, "i8")), greater(dense([1], "i8"), dense([0], "i8"))),
    "one-element-operand:first-tile-only": (one_element(65), one_element(64)),
    "empty-mishandled": (greater(dense([1], "f4"), dense([], "f4")), greater(dense([], "f4"), dense([1], "f4"))),
    "empty-mishandled:stall": (threshold(dense([], "f2"), 0, timeout=20), threshold(dense([], "f4"), 0)),
    "tail-overwrite": (absolute(ramp(7)), absolute(ramp(8))),
    "tail-not-processed": (
        clamp(ramp(ALL_CORES // 4 + 1), 2, "f4"),
        in_turn(clamp(ramp(ALL_CORES // 4 + 48), 2, "f4"), clamp(ramp(ALL_CORES // 4 - 1), 2, "f4")),
    ),
    "tail-not-processed:offset-in-elements": (invert(ramp(ALL_CORES, dtype="i2")), invert(ramp(ALL_CORES, dtype="i1"))),
    "repeat-count-wrap": (invert(ramp(48 * 65280 + 1, dtype="i1")), invert(ramp(48 * 65280, dtype="i1"))),
    "index-wrap": (two_distant_elements(2**31), two_distant_elements(2**31 - 1)),
    "index-wrap:row-uint16": (two_rows(65536), two_rows(65535)),
    "narrow-shape-hang": NARROW,
    "narrow-shape-hang:aicore-timeout": NARROW,
    "narrow-shape-hang:ignores-timeout": NARROW,
    "null-crash": (
        in_place_threshold(None),
        call("aclnnThreshold", None, scalar(0, "f4"), scalar(0, "f4"), blank([1], "f4")),
    ),
    "wrong-status": (call("aclnnInplaceClampMax", dense([1], "f4"), None), in_place_clamp(None)),
    "wrong-status:invalid-argument": (
        call("aclnnGtTensor", ramp(2), ramp(3), blank([3], "?")),
        call("aclnnGtTensor", ramp(2), ramp(2), blank([3], "?")),
    ),
    "check-missing": (threshold(ramp(*[1] * 9)(), 0), absolute(ramp(*[1] * 9))),
    "check-missing:out-shape": (
        call("aclnnClampMax", ramp(2), scalar(0, "f4"), blank([3], "f4")),
        call("aclnnAbs", ramp(2), blank([3], "f4")),
    ),
    "check-missing:dtype": (threshold(dense([1], "f8"), 0, out="f4"), threshold(dense([1], "?"), 0)),
    "check-missing:inplace-grows": (
        call("aclnnInplaceGtTensor", ramp(1), ramp(3)),
        call("aclnnInplaceGtTensor", ramp(2), ramp(3)),
    ),
    "valid-case-rejected": (absolute(dense([1], "i2")), absolute(dense([1], "i4"))),
    "valid-case-rejected:dtype-pair": (
        greater(dense([1], "u1"), dense([0], BF16)),
        greater(dense([1], BF16), dense([0], "u1")),
    ),
    "valid-case-rejected:layout": (
        clamp(strided(GRID, (6, 1), "f4", offset=3), 2, "f4"),
        in_turn(clamp(strided(GRID, (6, 1), "f4"), 2, "f4"), clamp(strided(GRID, (3, 1), "f4", offset=3), 2, "f4")),
    ),
    "workspace-under-reported": (
        greater(dense([1], "f4"), dense([0], "f2")),
        greater(dense([1], "f2"), dense([0], "f4")),
    ),
    "workspace-under-reported:half": (absolute(TRANSPOSED), clamp(TRANSPOSED, 2, "f4")),
    "stale-cache": (
        in_turn(absolute(TRANSPOSED), absolute(dense(GRID, "f4"))),
        in_turn(absolute(strided(GRID, (1, 2), "f2")), absolute(dense(GRID, "f8"))),
    ),
    "stale-cache:workspace": (after_repeat(TRANSPOSED), after_repeat(dense(GRID, "f4"))),
    "stale-cache:scalar": (
        in_turn(clamp(ramp(9), 1, "f4"), clamp(ramp(9), 2, "f4")),
        in_turn(clamp(ramp(7), 1, "f4"), clamp(ramp(8), 2, "f4")),
    ),
    "stale-cache:data-address": (
        in_turn(absolute(dense([1], "f4"), keep=True), absolute(dense([2], "f4"))),
        in_turn(absolute(dense([1], "f2"), keep=True), absolute(dense([2, 3], "f2"))),
    ),
    "state-leak": (
        in_turn(IN_PLACE_GREATER, absolute(dense([1], "i4"))),
        in_turn(greater(dense([1], "i4"), dense([0], "i4")), absolute(dense([1], "i4"))),
    ),
    "flaky-race": (
        in_turn(*[absolute(ramp(ALL_CORES // 4 + 1))] * 4),
        in_turn(*[absolute(ramp(ALL_CORES // 4))] * 4),
    ),
    "sticky-device-error": (threshold(strided(GRID, (1, 2), "i2"), 0), threshold(dense(GRID, "i2"), 0)),
    "sticky-device-error:one-device": BROKEN,
    "broken-install": BROKEN,
    "broken-install:no-kernel": BROKEN,
    "broken-install:no-kernel-package": BROKEN,
    "broken-install:missing-symbol": (has_symbol("aclnnInplaceThreshold"), has_symbol("aclnnThreshold")),
    "sum-drops-term": (total(1025), total(1024)),
    "sort-repeats-index": (sort([2, 1, 2], False), sort([2, 1, 2], True)),
    "sort-repeats-index:wrong-values": (sort(range(33), True), sort(range(32), True)),
    "list-member-skipped": (add_lists(49), add_lists(48)),
    "executor-unset": (total(3, dtype=1), total(3)),
    "executor-unset:valid-call": (nonzero(0), nonzero(1)),
}


def observe_all(names):
    device = Device()
    return {name: [step(device) for step in WITNESSES[name]] for name in names}


def observe(name, expected_near_miss):
    """The near miss goes first, since the witness may end the process."""
    witness, near_miss = WITNESSES[name]
    device = Device()
    assert near_miss(device) == expected_near_miss, "the near miss shows the fault too"
    return witness(device)

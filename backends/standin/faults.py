"""The defects that can be switched on in the stand-in. Each class has a switch; `class:variant` is another way in."""

from dataclasses import dataclass

from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean

MISSING_SYMBOL = "broken-install:missing-symbol"


@dataclass(frozen=True)
class Fault:
    name: str
    fault_class: str
    summary: str
    pages: str
    """The pages under which some call reaches the fault."""
    starred: bool
    """Whether the class is one that comparing and selecting operators expose weakly or not at all."""
    pointwise: bool = True
    """Whether it lies in the pointwise entry points or in the others."""


_STARRED = {"scalar-narrowed-early", "compute-in-out-dtype", "intermediate-overflow", "range-local-inaccuracy"}

_SUMMARIES = {
    # Values and dtypes
    "int-via-float32": "Threshold rounds INT32 elements to FLOAT and back",
    "int-via-float32:int64-via-float64": "GtTensor compares INT64 as DOUBLE",
    "scalar-via-float32": "ClampMax on INT32 holds its bound in a FLOAT",
    "scalar-narrowed-early": "aclnnAdds rounds its scalar to a 16-bit float tensor's dtype before adding",
    "scalar-narrowed-early:integer-wraps": "aclnnAdds wraps its scalar to an INT8 tensor's dtype before adding",
    "scalar-bits-misread": "ClampMax on BFLOAT16 takes the low half of a FLOAT bound for the bound",
    "compute-in-out-dtype": "aclnnAdd rounds FLOAT inputs to FLOAT16 first when out is FLOAT16",
    "compute-in-out-dtype:comparison": "aclnnGtTensor rounds FLOAT inputs to FLOAT16 first when out is FLOAT16",
    "wrong-promotion": "GtTensor rounds a rank-0 float operand to the float dtype of the operand that has axes",
    "wrong-promotion:other-as-self": "GtTensor of INT8 with UINT8 wraps other to the dtype of self",
    "nan-wrong-branch": "GtTensor in FLOAT16 is true where either side is NaN",
    "nan-wrong-branch:bound-returned": "ClampMax in FLOAT replaces a NaN element by the bound",
    "boundary-equality": "Threshold in FLOAT keeps an element that equals the threshold",
    "signed-zero-lost": "Abs of FLOAT16 leaves -0.0 negative",
    "inf-saturated": "An infinite FLOAT16 result becomes 65504, though the device reports the Inf/NaN mode",
    "missing-bound-finite": "ClampMax in FLOAT raises -inf to the lowest finite value",
    "missing-bound-finite:int64": "ClampMax in INT64 raises elements to the lowest INT32",
    "intermediate-overflow": "Abs of COMPLEX64 squares the parts in FLOAT",
    "intermediate-overflow:masked-blend": "LeakyRelu in FLOAT multiplies the unused branch by 0, so inf gives NaN",
    "subnormal-flushed": "GtTensor in FLOAT takes subnormal operands for zero",
    "wrong-rounding-mode": "A cast from FLOAT to FLOAT16 rounds towards +inf",
    "wrong-rounding-mode:truncate": "A cast from FLOAT to BFLOAT16 rounds towards zero",
    "range-local-inaccuracy": "Exp in FLOAT is 2e-5 too high, relatively, for magnitudes from 0.73 to 0.84",
    "range-local-inaccuracy:naive-log1p": "Log1p in FLOAT rounds 1 + x before taking the logarithm",
    "small-int-path-wrong": "Threshold in UINT8 compares as if the bytes were signed",
    "small-int-path-wrong:abs-saturates": "Abs of INT8 -128 gives 127",
    "small-int-path-wrong:bool-not-bitwise": "BitwiseNot of BOOL writes the bytes 0xFF and 0xFE",
    # Layout and shape
    "operand-strides-ignored": "GtTensor disregards the strides of other when self is dense",
    "zero-stride-skipped": "Abs writes nothing when an axis of self has stride 0",
    "strided-output-as-dense": "aclnnInplaceClampMax packs its results at the start of a strided selfRef",
    "overlapping-output-fault": "An output of rank 6 or more whose rows overlap gives 507035",
    "storage-shape-confused": "Threshold refuses a dense self whose storage has another shape",
    "storage-shape-confused:offset-ignored": "BitwiseNot reads a dense self from the start of its storage",
    "inplace-read-after-write": "aclnnInplaceThreshold overwrites elements of a permuted selfRef before reading them",
    "broadcast-merge-offset": "GtTensor above rank 5 reads the wrong elements when a broadcast has axes that merge",
    "one-element-operand": "GtTensor segfaults on a rank-0 INT64 other",
    "one-element-operand:first-tile-only": "GtTensor of a strided self reads a [1] other as 0 after 4,096 elements",
    "empty-mishandled": "GtTensor gives 561002 when other is empty and self is not",
    "empty-mishandled:stall": "aclnnThreshold of an empty FLOAT16 tensor never finishes",
    # Size
    "tail-overwrite": "Abs of dense tensors fills the rest of its last 32-byte block with junk",
    "tail-not-processed": "Dense ClampMax from 192 KiB up leaves out the remainder of a division by 48 cores",
    "tail-not-processed:offset-in-elements": "Dense BitwiseNot from 192 KiB up takes element offsets for byte offsets",
    "repeat-count-wrap": "Dense one-byte BitwiseNot skips work once a core's share exceeds 65,280 bytes",
    "index-wrap": "Abs gives 507035 when a view spans more than 2^31 elements",
    "index-wrap:row-uint16": "Abs of a strided self keeps only 16 bits of its row stride in bytes",
    "narrow-shape-hang": "Abs never finishes when its last two axes hold under 16 elements and the rest over a million",
    "narrow-shape-hang:aicore-timeout": "Abs gives 507014 on the shapes of narrow-shape-hang",
    "narrow-shape-hang:ignores-timeout": "Abs hangs on those shapes, and so does a synchronise that has a timeout",
    # API contract
    "null-crash": "aclnnInplaceThreshold segfaults on a null selfRef",
    "wrong-status": "ClampMax answers a null bound with 561103",
    "wrong-status:invalid-argument": "GtTensor answers shapes that do not broadcast with 561103",
    "check-missing": "Threshold accepts ranks above 8",
    "check-missing:out-shape": "aclnnClampMax accepts an out of any shape",
    "check-missing:dtype": "Threshold accepts a DOUBLE self",
    "check-missing:inplace-grows": "aclnnInplaceGtTensor accepts an other that would enlarge selfRef",
    "valid-case-rejected": "Abs refuses INT16",
    "valid-case-rejected:dtype-pair": "aclnnGtTensor refuses a UINT8 self with a BFLOAT16 other",
    "valid-case-rejected:layout": "ClampMax gives 561103 for a self that has both strides and an offset",
    "workspace-under-reported": "GtTensor asks for no workspace when only other needs a cast, then uses one",
    "workspace-under-reported:half": "Abs of a strided self asks for half the workspace that it writes",
    # State and environment
    "stale-cache": "A cached call of the same dtypes and shapes lends its input strides",
    "stale-cache:workspace": "A cache hit writes to the workspace of the earlier call",
    "stale-cache:scalar": "A cached call that differs only in scalar values lends those",
    "stale-cache:data-address": "A cache hit reads self at the address that it had in the earlier call",
    "state-leak": "The first other kernel after aclnnInplaceGtTensor adds to its output",
    "flaky-race": "Every fourth dense Abs of over 192 KiB leaves 32 bytes unwritten",
    "sticky-device-error": "aclnnThreshold of strided INT16 gives 507015, and the process can do nothing more",
    "sticky-device-error:one-device": "Every kernel on the highest-numbered device fails so, in every process",
    "broken-install": "Every first phase gives 561103",
    "broken-install:no-kernel": "Every first phase gives 561003",
    "broken-install:no-kernel-package": "Every first phase gives 561112",
    MISSING_SYMBOL: "No library exports aclnnInplaceThreshold",
}

_BEYOND_POINTWISE = {
    "sum-drops-term": "ReduceSum in FLOAT leaves out the last element of self when each sum has over 1,024 terms",
    "sort-repeats-index": "An unstable Sort along the last axis gives equal elements of its first row one index",
    "sort-repeats-index:wrong-values": "Sort of over 32 along the last axis ends its first row with one element twice",
    "list-member-skipped": "ForeachAddList does not write the 49th member of out",
    "executor-unset": "ReduceSum returns 0 and no executor when dtype is not that of out",
    "executor-unset:valid-call": "Nonzero of an empty self returns 0 and no executor",
}


def _fault(name: str, summary: str) -> Fault:
    fault_class = name.partition(":")[0]
    starred, pointwise = fault_class in _STARRED, name not in _BEYOND_POINTWISE
    return Fault(name, fault_class, summary, "baseline" if pointwise and not starred else "9.1.0", starred, pointwise)


FAULTS: dict[str, Fault] = {name: _fault(name, summary) for name, summary in (_SUMMARIES | _BEYOND_POINTWISE).items()}


def find_fault(name: str) -> Fault:
    fault = FAULTS.get(name.strip().lower())
    if fault is None:
        raise InputError(f"the stand-in has no fault {name[:100]!r}.{did_you_mean(name, FAULTS)}")
    return fault

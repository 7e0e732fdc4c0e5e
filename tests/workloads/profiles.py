"""Profiles made up for the tests, in the profiler's spelling."""

import csv

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.load import load_cases
from aclnn_cts.oracles.operators import traits_of

TENSORS = [f"{side} {part}" for side in ("Input", "Output") for part in ("Shapes", "Data Types", "Formats")]
HEADER = ["Stream ID", "Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", *TENSORS, "aiv_time(us)"]


def cells(slots):
    """Each slot is `2,3`, `2,3:INT64` or `2,3:FLOAT:NCHW`; `-` is an absent one."""
    if not slots:
        return ["N/A"] * 3
    parts = [["", "DT_UNDEFINED", "NULL"] if each == "-" else each.split(":") for each in slots.split()]
    shapes, dtypes, formats = zip(*([*each, *["DT_BF16", "ND"][len(each) - 1 :]] for each in parts), strict=True)
    return [f'"{";".join(shapes)}"', ";".join(dtypes), ";".join(formats)]


def row(name, inputs="", outputs="", time=1.5, kernel=None, core="AI_CORE"):
    kernel = kernel or (name.rpartition("_")[2] if name.startswith("aclnn") else name)
    return ["2", name, kernel, core, "1700000000000000.125\t", time, *cells(inputs), *cells(outputs), "0.5"]


def write(path, rows, header=HEADER, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def load(source, product="a2"):
    return load_cases([source], load_documents("9.1.0"), traits_of, products=(product,))


LINEAR = row("aclnnMatmul_MatMulCommon_MatMulV2", "5,32 48,32", "5,48", 30.25)
NORM = row("RmsNorm", "5,32 32", "5,32 5,1:FLOAT", 10.5)
MODEL = [
    *(NORM, LINEAR, row("aclnnAdd_AddAiCore_Add", "5,48 5,48", "5,48", 4.25), NORM, LINEAR),
    row("hcom_allReduce__12_0_1", time=10, kernel="hcom_allReduce_", core="HCCL"),
    row("fused_rope_kernel", time=4.25),
]

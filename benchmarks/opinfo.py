"""torch's own samples for the five baseline operators, each run dense and strided and compared. Prints their number."""

import torch
from torch.testing._internal.common_methods_invocations import op_db

_NAMES = ("abs", "bitwise_not", "clamp_max", "gt", "nn.functional.threshold")


def compared_samples() -> int:
    count = 0
    for op in (op for op in op_db if op.name in _NAMES):
        for dtype in op.supported_dtypes("cpu") - {torch.complex32}:
            for sample in op.reference_inputs("cpu", dtype):
                dense, strided = (
                    op(each.input, *each.args, **each.kwargs) for each in (sample, sample.noncontiguous())
                )
                torch.testing.assert_close(strided, dense, equal_nan=True)
                count += 1
    return count


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(compared_samples())

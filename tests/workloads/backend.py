import os

from aclnn_cts import Observation
from aclnn_cts.backends.torch.backend import TorchBackend


class Drifting(TorchBackend):
    """torch, whose outputs are all zeros where `DRIFT` is set."""

    def run(self, calls):
        for seen in super().run(calls):
            if os.environ.get("DRIFT"):
                seen.outputs = {name: values * values.dtype.type(0) for name, values in seen.outputs.items()}
            yield seen


class Lacking(TorchBackend):
    """torch, without the entry points that `LACKS` names."""

    def run(self, calls):
        for call in calls:
            lacks = call.case.api in os.environ.get("LACKS", "").split()
            yield from [Observation("missing")] if lacks else super().run([call])

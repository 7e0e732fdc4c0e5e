"""A look-alike of torch_npu on torch's PrivateUse1 device. It computes on the CPU, and shares no code with the suite.

LOOKALIKE="abs:crash neg:late" gives operators of aten a misbehaviour from `misbehaviours.py`.
"""

import os
import sys
from types import SimpleNamespace

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from torch_npu import npu

__version__ = os.environ.get("LOOKALIKE_VERSION") or torch.__version__.partition("+")[0]
_setup_privateuseone_for_python_backend("npu", npu)
# torch would spend a second on importing this, only to learn that our tensors are none.
sys.modules.setdefault("torch.distributed.tensor", SimpleNamespace(DTensor=type("DTensor", (), {})))

from torch_npu import tensor  # noqa: E402, F401


def _autoload():
    """What torch calls, if this package's metadata is installed."""

"""A look-alike of torch_npu on torch's PrivateUse1 device. It computes on the CPU, and shares no code with the suite.

LOOKALIKE="abs:crash neg:late" gives operators of aten a misbehaviour from `misbehaviours.py`.
"""

import os
import sys
from importlib import import_module

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from torch_npu import npu

__version__ = os.environ.get("LOOKALIKE_VERSION") or torch.__version__.partition("+")[0]
_setup_privateuseone_for_python_backend("npu", npu)


class _NotYetImported:
    """torch would spend a second on importing this module, only to learn that our tensors are no DTensors."""

    name, DTensor, __spec__ = "torch.distributed.tensor", type("DTensor", (), {}), None

    def __getattr__(self, name):
        if sys.modules.get(self.name) is self:
            del sys.modules[self.name]
        return getattr(import_module(self.name), name)


sys.modules.setdefault(_NotYetImported.name, _NotYetImported())

from torch_npu import tensor  # noqa: E402, F401


def _autoload():
    """What torch calls, if this package's metadata is installed."""

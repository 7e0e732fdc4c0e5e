"""What must happen to a call: its status and its outputs."""

from aclnn_cts.moved import former_names

__getattr__ = former_names(__name__)

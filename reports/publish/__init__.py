"""The files that a run or a night leaves for people and for CI."""

from aclnn_cts.moved import former_names

__getattr__ = former_names(__name__)

"""Tensors that say they are on the card, and hold one on the CPU."""

import os

import torch

from torch_npu import misbehaviours, npu

_CHOSEN = dict(each.split(":") for each in os.environ.get("LOOKALIKE", "").split())
_TRANSFERS = ("copy_", "_to_copy")
_TAKE_HOST_INDICES = ("index", "index_put", "index_put_", "_index_put_impl_")
_WITHOUT_A_KERNEL = ("_local_scalar_dense", "empty_like", "new_empty", "new_empty_strided", "resize_")
_CPU = torch.device("cpu")


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        geometry = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        self = cls._make_wrapper_subclass(cls, held.shape, **geometry, dtype=held.dtype, device="npu:0")
        self.held = held
        torch._C._set_conj(self, held.is_conj())
        torch._C._set_neg(self, held.is_neg())
        return self

    def tolist(self):
        return self.held.tolist()

    def follow(self):
        """After an operator that has reshaped it in place."""
        if (self.shape, self.stride()) != (self.held.shape, self.held.stride()):
            self.data = NpuTensor(self.held)
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})


def _mapped(change, nest):
    if isinstance(nest, dict):
        return {key: _mapped(change, each) for key, each in nest.items()}
    return type(nest)([_mapped(change, each) for each in nest]) if isinstance(nest, list | tuple) else change(nest)


def _dispatch(operator, args, kwargs):
    npu.synchronize()
    name, owners = operator.overloadpacket.__name__, {}

    def unwrapped(each):
        if isinstance(each, NpuTensor):
            owners[id(each.held)] = each
            return each.held
        if isinstance(each, torch.Tensor):
            if each.dim() and name not in _TRANSFERS + _TAKE_HOST_INDICES:
                raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
            owners[id(each)] = each
        return _CPU if isinstance(each, torch.device) else each

    def wrapped(each):
        if not isinstance(each, torch.Tensor) or kwargs.get("device") == _CPU:
            return each
        owner = owners.get(id(each)) if operator._schema.is_mutable else None
        return NpuTensor(each) if owner is None else owner.follow() if isinstance(owner, NpuTensor) else owner

    def compute():
        if name == "convolution":  # a card sums in FLOAT, which torch's CPU kernel does not always do
            wide = (each.float() if isinstance(each, torch.Tensor) else each for each in own_args)
            return operator(*wide).to(own_args[0].dtype)
        return operator(*own_args, **own_kwargs)

    own_args, own_kwargs = _mapped(unwrapped, (args, kwargs))
    if operator.is_view or name in _WITHOUT_A_KERNEL:
        return _mapped(wrapped, compute())
    run = getattr(misbehaviours, _CHOSEN.get(name.strip("_"), "sound"))
    return _mapped(wrapped, run("InplaceCopy" if name in _TRANSFERS else name.title().replace("_", ""), compute))


def _copy_from(source, target, non_blocking=False):
    """Within `torch.tensor`."""
    target.held.copy_(source)
    return target


def _empty(size, stride=None, dtype=None, **_):
    dtype = torch.float32 if dtype == torch.float64 and _CHOSEN.get("empty") == "narrow" else dtype
    how = {"dtype": dtype, "device": _CPU}
    return NpuTensor(torch.empty(size, **how) if stride is None else torch.empty_strided(size, stride, **how))


_KERNELS, _OTHERS = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
_KERNELS.impl("empty.memory_format", _empty, "PrivateUse1")
_KERNELS.impl("empty_strided", _empty, "PrivateUse1")
_KERNELS.impl("_copy_from", _copy_from, "PrivateUse1")
_OTHERS.fallback(lambda operator, *args, **kwargs: _dispatch(operator, args, kwargs), "PrivateUse1")

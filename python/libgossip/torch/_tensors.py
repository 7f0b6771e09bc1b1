"""Passes a tensor's memory to the library, after checking that it can be read correctly."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import _core

DATA_TYPES = {
    torch.float32: _core.DataType.float32,
    torch.bfloat16: _core.DataType.bfloat16,
    torch.float16: _core.DataType.float16,
}


def local(tensor: Tensor) -> Tensor:
    """Returns this rank's shard of a DTensor, and any other tensor as it is."""
    return getattr(tensor, "_local_tensor", tensor)


def is_sharded(tensor: object) -> bool:
    return hasattr(tensor, "_local_tensor")


def shaped_like(parameter: Tensor, shard: Tensor) -> Tensor:
    """Reverses `local`, for a tensor with one element per element of the parameter."""
    if not is_sharded(parameter):
        return shard
    from torch.distributed.tensor import DTensor

    assert isinstance(parameter, DTensor)
    if shard.storage_offset() > 0:
        # A DTensor with an offset cannot be deep-copied. This views the same memory without one.
        shard = torch.utils.dlpack.from_dlpack(shard)
    return DTensor.from_local(
        shard,
        parameter.device_mesh,
        parameter.placements,
        shape=parameter.shape,
        stride=parameter.stride(),
    )


def is_plain(tensor: Tensor) -> bool:
    """Returns whether the tensor holds its own values, unlike a sparse or a meta tensor."""
    tensor = local(tensor)
    return (
        tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_quantized)
        and type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    )


def _why_not_viewable(tensor: Tensor) -> str | None:
    tensor = local(tensor)
    if tensor.dtype not in DATA_TYPES:
        return f"is {tensor.dtype}; use float32, bfloat16 or float16"
    if tensor.device.type not in ("cpu", "cuda"):
        return f"is on {tensor.device}; move it to the CPU or CUDA"
    if not is_plain(tensor):
        return "is sparse, or a subclass with no memory of its own; use a plain dense tensor"
    # The elements may fill their memory in any order, as channels-last ones do.
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    if tensor.is_neg() or not tensor.permute(by_stride).is_contiguous():
        return "is a view with gaps or repeats; make it a tensor of its own with clone()"
    return None


def require_viewable(tensors: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if problem := _why_not_viewable(tensor):
            raise _core.InputError(f"tensor '{name}' {problem}")


def is_viewable_float32(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and _why_not_viewable(tensor) is None


def view_of(name: str, tensor: Tensor, master: Tensor | None = None) -> _core.Parameter:
    """A 16-bit tensor needs a float32 `master` with the same layout."""
    require_viewable({name: tensor})
    tensor = local(tensor)
    values = tensor if master is None else master
    if values.dtype != torch.float32:
        raise _core.InputError(f"tensor '{name}' is {values.dtype}, but was float32 when saved")
    gpu = tensor.device.index if tensor.is_cuda else None
    strides = () if tensor.is_contiguous() else tensor.stride()
    view = _core.Parameter(name, values.data_ptr(), tensor.numel(), tensor.shape, gpu, strides)
    if master is not None:
        view.set_halves(DATA_TYPES[tensor.dtype], tensor.data_ptr())
    return view


def overwrite(tensor: Tensor, values: Tensor) -> None:
    """Writes without autograd tracking. An equal tensor is skipped, since it may be read-only."""
    tensor = local(tensor)
    values = local(values).to(tensor.device, tensor.dtype)
    if not torch.equal(tensor, values):
        with torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(values)


def empty_in_float32(like: Tensor) -> Tensor:
    """Returns an uninitialised tensor with the same layout and device."""
    return torch.empty_strided(like.shape, like.stride(), dtype=torch.float32, device=like.device)

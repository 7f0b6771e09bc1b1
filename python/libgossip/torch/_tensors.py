"""Showing the library a tensor's memory, only where it would be read rightly."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import _core


def _is_dense(tensor: Tensor) -> bool:
    """Whether its elements fill a run of memory, in any order: channels-last ones do."""
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.permute(by_stride).is_contiguous()


def view_of(name: str, tensor: Tensor) -> _core.Parameter:
    if tensor.dtype != torch.float32:
        fault = f"is {tensor.dtype}; keep it in float32, and use autocast for 16-bit arithmetic"
    elif tensor.device.type not in ("cpu", "cuda"):
        fault = f"is on {tensor.device}; move it to the CPU or CUDA"
    elif (
        tensor.layout != torch.strided
        or type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    ):
        fault = "is sparse, or a subclass with no memory of its own; use a plain dense tensor"
    elif tensor.is_neg() or not _is_dense(tensor):
        fault = "is a view with gaps or repeats; make it a tensor of its own with clone()"
    else:
        # Channels-last memory is not in the order of its shape.
        shape = tuple(tensor.shape) if tensor.is_contiguous() else ()
        gpu = tensor.device.index if tensor.is_cuda else None
        return _core.Parameter(name, tensor.data_ptr(), tensor.numel(), shape, gpu)
    raise _core.InputError(f"tensor '{name}' {fault}")


def gradient_of(parameter: Tensor) -> Tensor | None:
    """Laid out as the parameter is. It is a copy only where autograd's is not."""
    gradient = parameter.grad
    if gradient is None or (
        gradient.layout == torch.strided
        and gradient.dtype == torch.float32
        and gradient.stride() == parameter.stride()
        and not gradient.is_neg()
    ):
        return gradient
    copy = torch.empty_strided(
        parameter.shape, parameter.stride(), dtype=torch.float32, device=parameter.device
    )
    return copy.copy_(gradient.to_dense())

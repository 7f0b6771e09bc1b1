"""The optimizer's side of the `torch.amp.GradScaler` protocol."""

from __future__ import annotations

import collections
import contextlib
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._tensors import local


class Unscaled(NamedTuple):
    found_inf: Tensor | None = None
    """The scaler's flag. It is not 0 if the gradients have overflowed."""
    fp16_factor: Tensor | None = None
    """Float16 gradients would underflow, so they are still to be multiplied by this."""


def unscale(optimizer: torch.optim.Optimizer) -> Unscaled:
    """Unscales the gradients if a scaler called `step`, without waiting for the device."""
    found_inf = getattr(optimizer, "found_inf", None)
    scale = getattr(optimizer, "grad_scale", None)
    if isinstance(found_inf, int):  # The scaler passes the integer 0 if there is no gradient.
        _record_finite_check()
        return Unscaled()
    if scale is None:
        return Unscaled(found_inf)
    inverse = scale.double().reciprocal().float().reshape(())
    if found_inf is not None:
        inverse = inverse.masked_fill(found_inf.reshape(()) != 0, 1)
    by_device = collections.defaultdict(list)
    fp16_factor = None
    for parameter in (p for group in optimizer.param_groups for p in group["params"]):
        if parameter.grad is None:
            continue
        if parameter.grad.dtype == torch.float16:
            fp16_factor = inverse
        else:
            by_device[parameter.device].append(local(parameter.grad))
    for device, gradients in by_device.items():
        torch._foreach_mul_(gradients, inverse.to(device))
    return Unscaled(found_inf, fp16_factor)


def has_overflowed(found_inf: Tensor | None) -> bool:
    """Reads the flag on the host, which waits for the backward pass."""
    return found_inf is not None and bool(found_inf.item())


def can_skip_on_device(optimizer: torch.optim.Optimizer) -> bool:
    """Returns whether the optimizer's next step would honour a `found_inf` attribute."""
    if not getattr(optimizer, "_step_supports_amp_scaling", False):
        return False
    if "grad_scaler" in inspect.signature(optimizer.step).parameters:
        return False  # It expects the scaler itself, as PyTorch's older contract had it.
    # PyTorch's fused SGD leaves a new momentum buffer uninitialised if it skips that step.
    return all(
        optimizer.state.get(parameter, {}).get("momentum_buffer") is not None
        for group in optimizer.param_groups
        if group.get("momentum")
        for parameter in group["params"]
        if parameter.grad is not None
    )


@contextlib.contextmanager
def passing_found_inf(optimizer: Any, found_inf: Tensor | None) -> Iterator[None]:
    """Passes the overflow flag to the optimizer, as a scaler does after `unscale_`."""
    if found_inf is None:
        yield
        return
    optimizer.found_inf, optimizer.grad_scale = found_inf, None
    try:
        yield
    finally:
        del optimizer.found_inf, optimizer.grad_scale


def _record_finite_check() -> None:
    """`update()` raises if the scaler has checked no gradient, which would end the whole job.

    The scaler does not pass itself to `step`, so it is looked up among the callers.
    """
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), torch.amp.GradScaler):
        frame = frame.f_back
    if frame:
        placeholder = torch.zeros(1, device="cpu")
        placeholder.grad = torch.zeros_like(placeholder)
        frame.f_locals["self"]._check_inf_per_device(torch.optim.SGD([placeholder]))

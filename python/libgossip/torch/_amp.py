"""The optimizer's share of the work of `torch.amp.GradScaler`."""

from __future__ import annotations

import inspect

import torch


def unscale(optimizer: torch.optim.Optimizer) -> bool:
    """Unscales the gradients if a scaler called `step`. Returns False if they have overflowed."""
    found_inf = getattr(optimizer, "found_inf", None)
    scale = getattr(optimizer, "grad_scale", None)
    if found_inf is None and scale is None:
        return True
    if isinstance(found_inf, int):  # the sum of no checks, since there is no gradient
        _record_finite_check()
    elif found_inf is not None and found_inf.item():
        return False
    elif scale is not None:
        inverse = scale.double().reciprocal().float()
        for parameter in (p for group in optimizer.param_groups for p in group["params"]):
            if parameter.grad is not None:
                parameter.grad.mul_(inverse.to(parameter.device))
    return True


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

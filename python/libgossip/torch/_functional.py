"""Differentiable collectives on tensors, as Horovod has them.

They take dense tensors on any device, pass through the host, and return a new tensor. Their
results are bitwise identical on all ranks and transports. A backward pass through one is
collective too.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._collectives import Op, reduction_for
from .._core import Communicator, InputError
from .._world import or_default
from ._collectives import Root, bytes_of, host_copy
from ._tensors import is_plain, is_sharded


def all_reduce(tensor: Tensor, op: Op = "mean", *, world: Communicator | None = None) -> Tensor:
    """Collective. Returns the elementwise "mean", "sum", "min" or "max" over the ranks.

    The first two are differentiable. 16-bit floats are added in float32, and a sum of integers is
    int64. Raises InputError on all ranks if their shapes, types or operations differ, or for the
    mean of integers.
    """
    world = or_default(world)
    _agree(world, f"all_reduce({op!r})", tensor, slice(None))
    if tensor.is_complex():
        raise InputError("all_reduce takes real tensors; use torch.view_as_real")
    if op == "mean" and not tensor.is_floating_point():
        raise InputError(f"a {tensor.dtype} tensor has no mean; pass op='sum', or use float()")
    result: Tensor = _AllReduce.apply(
        tensor if op in ("mean", "sum") else tensor.detach(), op, world
    )
    return result


def all_gather(tensor: Tensor, *, world: Communicator | None = None) -> Tensor:
    """Collective. Returns the ranks' tensors, concatenated along their first dimension.

    The ranks may differ in that dimension, and scalars give a vector. Raises InputError on all
    ranks if their other dimensions or their types differ.
    """
    world = or_default(world)
    _agree(world, "all_gather", tensor, slice(1, None))
    result: Tensor = _AllGather.apply(torch.atleast_1d(tensor), world)
    return result


def broadcast(tensor: Tensor, root: int = 0, *, world: Communicator | None = None) -> Tensor:
    """Collective. Returns the tensor of rank `root`.

    Raises InputError on all ranks if their shapes, types or roots differ.
    """
    world = or_default(world)
    _agree(world, f"broadcast(root={root})", tensor, slice(None))
    result: Tensor = _Broadcast.apply(tensor, Root(world, root), world.rank == root, world)
    return result


def _agree(world: Communicator, call: str, tensor: Tensor, dimensions: slice) -> None:
    """Collective. It compares first, so that a mistake on one rank raises on all."""
    is_usable = isinstance(tensor, Tensor) and is_plain(tensor) and not is_sharded(tensor)
    kind = f"{tensor.dtype} {list(tensor.shape[dimensions])}" if is_usable else "not a dense tensor"
    world.require_agreement([("the call", call), ("the tensor's type and shape", kind)])
    if not is_usable:
        raise InputError(
            f"{call} takes a dense tensor; make one with torch.tensor(), to_dense() or to_local()"
        )


def _reduced(tensor: Tensor, op: Op, world: Communicator) -> Tensor:
    is_float = tensor.is_floating_point()
    wide = torch.promote_types(tensor.dtype, torch.float32) if is_float else torch.int64
    values = host_copy(tensor, wide)
    _core.all_reduce(world, values.view(-1).numpy(), reduction_for(op))
    if is_float and op in ("min", "max"):
        has_nan = _reduced(tensor.isnan().cpu(), "max", world)  # A comparison drops it.
        values.masked_fill_(has_nan, torch.nan)
    dtype = wide if op == "sum" and not is_float else tensor.dtype
    return (values / world.size if op == "mean" else values).to(tensor.device, dtype)


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, op: Op, world: Communicator) -> Tensor:
        context.arguments = op, world
        return _reduced(tensor, op, world)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _AllReduce.apply(gradients[0], *context.arguments), None, None


class _AllGather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, world: Communicator) -> Tensor:
        def gather() -> Tensor:
            rows = [int(count) for count in world.all_gather(len(tensor))]
            context.arguments = sum(rows[: world.rank]), len(tensor), world
            # The library gathers parts of equal size.
            parts = torch.zeros(
                len(rows), max(rows), *tensor.shape[1:], dtype=tensor.dtype, device="cpu"
            )
            parts[world.rank, : len(tensor)] = tensor
            if parts.numel() > 0:
                bytes_of(parts)[:] = _core.all_gather(world, bytes_of(parts[world.rank]))
            return torch.cat([part[:count] for part, count in zip(parts, rows)])

        return world.retry_on_failure(gather).to(tensor.device)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        first, count, world = context.arguments
        return _AllReduce.apply(gradients[0], "sum", world)[first : first + count], None


class _Broadcast(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, tensor: Tensor, root: Root, is_root: bool, world: Communicator
    ) -> Tensor:
        context.arguments = is_root, world
        copy = host_copy(tensor)
        if copy.numel() > 0:
            root.run(lambda rank: _core.broadcast(world, bytes_of(copy), rank))
        return copy.to(tensor.device)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        is_root, world = context.arguments
        total = _AllReduce.apply(gradients[0], "sum", world)
        return total if is_root else torch.zeros_like(total), None, None, None

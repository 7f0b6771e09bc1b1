"""Broadcasts and averages of tensors of any type. A tensor that all ranks agree on is not sent."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterable, Mapping
from typing import Callable, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _core
from ._tensors import local, overwrite

Result = TypeVar("Result")


class Root:
    """The worker to broadcast from. Its rank changes if a lower one fails during the broadcast."""

    def __init__(self, world: _core.Communicator, rank: int) -> None:
        if not 0 <= rank < world.size:
            raise _core.InputError(f"the root must be from 0 to {world.size - 1}, not {rank}")
        self._world = world
        self._initial = world.initial_rank(rank)

    def run(self, work: Callable[[int], object]) -> None:
        """Collective. Calls `work` with the root's rank, and again after each failure."""
        self._world.retry_on_failure(lambda: work(self._rank()))

    def _rank(self) -> int:
        rank = self._world.current_rank(self._initial)
        if rank is None:
            raise _core.PeerError(
                f"rank {self._initial} failed before it had broadcast its weights or state; "
                "load them again on a remaining worker"
            )
        return rank


def host_copy(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    tensor = local(tensor)
    copy = torch.empty(tensor.shape, dtype=dtype or tensor.dtype, device="cpu")
    return copy.copy_(tensor.detach())


def bytes_of(on_host: Tensor) -> NDArray[np.uint8]:
    return on_host.view(-1).view(torch.uint8).numpy()


def checksum(tensors: Iterable[Tensor]) -> int:
    value = 0
    for tensor in tensors:
        value = zlib.crc32(bytes_of(host_copy(tensor)).data, value)
    return value


def differing(world: _core.Communicator, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Returns the tensors whose values are not the same on all ranks."""
    if world.size == 1:
        return {}
    world.require_agreement(
        [("the number of tensors", str(len(tensors)))]
        + [(f"tensor '{n}'", f"{n}: {t.dtype} {list(t.shape)}") for n, t in tensors.items()]
    )
    differ = _core.differ(world, [checksum([tensor]) for tensor in tensors.values()])
    return {name: tensors[name] for name, differs in zip(tensors, differ) if differs}


def _broadcast_one(world: _core.Communicator, tensor: Tensor, root: int) -> None:
    copy = host_copy(tensor)
    _core.broadcast(world, bytes_of(copy), root)
    overwrite(tensor, copy)


def broadcast(world: _core.Communicator, tensors: Mapping[str, Tensor], root: int) -> None:
    for tensor in differing(world, tensors).values():
        _broadcast_one(world, tensor, root)


def equalise(world: _core.Communicator, tensors: Mapping[str, Tensor]) -> None:
    """Gives all ranks the tensors of rank 0, whichever worker that is after a failure."""
    world.retry_on_failure(lambda: broadcast(world, tensors, 0))


def average(world: _core.Communicator, tensors: Mapping[str, Tensor]) -> None:
    """Integers, such as batch norm's count of batches, have no mean and take rank 0's value."""
    floats = []
    for tensor in differing(world, tensors).values():
        if tensor.is_floating_point():
            floats.append(local(tensor))
        else:
            world.retry_on_failure(functools.partial(_broadcast_one, world, tensor, 0))
    if not floats:
        return
    sums = torch.cat([host_copy(tensor, torch.float64).view(-1) for tensor in floats])
    _core.all_reduce(world, sums.numpy())
    for tensor, part in zip(floats, sums.split([tensor.numel() for tensor in floats])):
        overwrite(tensor, part.view(tensor.shape) / world.size)


def broadcast_bytes(world: _core.Communicator, data: bytes, root: int) -> bytes:
    size = int(world.broadcast(str(len(data)), root))
    array = np.frombuffer(bytearray(data if world.rank == root else size), np.uint8)
    _core.broadcast(world, array, root)
    return array.tobytes()


def propagate_errors(world: _core.Communicator, work: Callable[[], Result]) -> Result:
    """Runs `work`, which must not communicate. An InputError on one rank is raised on all."""
    message = ""
    try:
        result = work()
    except _core.InputError as error:
        message = str(error)

    def first_message() -> str:
        failed = world.all_gather(float(bool(message)))
        return world.broadcast(message, failed.index(1)) if any(failed) else ""

    if shared := world.retry_on_failure(first_message):
        raise _core.InputError(shared)
    return result

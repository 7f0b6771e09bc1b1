"""Finds the modules around an optimizer's tensors, which have no reference to them."""

from __future__ import annotations

import gc
from collections.abc import Collection, Iterable, Iterator

import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


def live_modules() -> Iterator[nn.Module]:
    """Yields all modules of this process. It visits every Python object, so use it rarely."""
    every = (each for each in gc.get_objects() if issubclass(type(each), nn.Module))
    return (module for module in every if "_modules" in vars(module))


def own_names(tensors: Iterable[Tensor]) -> dict[Tensor, str]:
    """Returns each tensor's name in the outermost module that has it."""
    wanted = set(tensors)
    names: dict[Tensor, str] = {}
    for module in live_modules():
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            if tensor in wanted and len(name) > len(names.get(tensor, "")):
                names[tensor] = name
    return names


def ddp_warnings(trained: Collection[Tensor], workers: int) -> list[str]:
    """Reports parameters whose gradients DDP all-reduces among the workers that gossip."""
    if workers == 1 or not dist.is_available() or not dist.is_initialized():
        return []
    for module in live_modules():
        if not isinstance(module, DistributedDataParallel) or not hasattr(module, "reducer"):
            continue
        # DDP within each node, with gossip between the nodes, is deliberate.
        if module.process_group.size() * workers <= dist.get_world_size():
            continue
        for name, parameter in module.module.named_parameters():
            if parameter in trained and name not in module.parameters_to_ignore:
                return [
                    f"DistributedDataParallel also synchronises '{name}', so every step pays for "
                    "a full all-reduce that bits_sent does not count; remove that wrapper, or use "
                    "libgossip.integrations if a framework has added it"
                ]
    return []

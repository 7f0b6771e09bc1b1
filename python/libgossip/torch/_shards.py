"""Models that FSDP2 has sharded. Each shard gossips with the same shard of the other replicas."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, Callable, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _core
from .._core import InputError
from ._collectives import checksum
from ._modules import live_modules
from ._tensors import is_sharded, local, overwrite, shaped_like

Result = TypeVar("Result")


class Shards:
    """The ranks that hold the shards of this rank's replica. They talk over FSDP's own groups."""

    def __init__(self, mesh: Any) -> None:
        self.count: int = mesh.size()
        self.index: int = mesh.mesh.flatten().tolist().index(dist.get_rank())
        self._groups = mesh.get_all_groups()
        # Weak references let an old model be freed.
        self._modules = weakref.WeakSet(_fsdp_modules())

    def reshard(self) -> None:
        """Drops the full parameters that FSDP keeps after a forward pass without a backward pass.

        The next forward pass would use them, although the shards have changed since.
        """
        for module in self._modules:
            module.reshard()

    def gather(self, value: Result) -> list[Result]:
        """Collective. Returns the value of each shard, in the same order on all of them."""
        values = [value]
        for group in self._groups:
            parts: list[Any] = [None] * group.size()
            dist.all_gather_object(parts, values, group)
            values = [each for part in parts for each in part]
        return values

    def average_unsharded(self, buffers: Mapping[str, Tensor]) -> None:
        """Collective. Each shard's rank has its own copy of a buffer, such as a running mean."""
        own = {name: b for name, b in buffers.items() if not is_sharded(b)}
        checksums = self.gather({name: checksum([buffer]) for name, buffer in own.items()})
        for name, buffer in own.items():
            if any(each[name] != checksums[0][name] for each in checksums):
                copies = torch.stack(self.gather(buffer.detach().cpu()))
                overwrite(
                    buffer, copies.double().mean(0) if buffer.is_floating_point() else copies[0]
                )

    def propagate_errors(self, work: Callable[[], Result]) -> Result:
        """Collective. Runs `work`. If it refuses its input on one shard, all raise that error."""
        error: _core.Error | None = None
        try:
            result = work()
        except (InputError, _core.NonFiniteError) as caught:
            error = caught
        for each in self.gather(error and (type(error).__name__, f"shard {self.index}: {error}")):
            if each:
                raise getattr(_core, each[0])(each[1])
        return result


def find_shards(
    parameters: Mapping[str, Tensor], options: _core.Options, workers: int
) -> Shards | None:
    """Returns None for a model without DTensors, and raises InputError for an unusable one."""
    sharded: dict[str, Any] = {name: p for name, p in parameters.items() if is_sharded(p)}
    if not sharded:
        _refuse_fsdp1(parameters, workers)
        return None
    mesh = next(iter(sharded.values())).device_mesh
    for name, parameter in sharded.items():
        if parameter.device_mesh != mesh:
            raise InputError(f"tensor '{name}' is on another device mesh; shard all over one mesh")
        if any(not p.is_shard() and mesh.size(i) > 1 for i, p in enumerate(parameter.placements)):
            raise InputError(
                f"tensor '{name}' is replicated on its device mesh, so PyTorch all-reduces its "
                "gradient; pass fully_shard only the mesh's shard dimension, as in mesh['shard']"
            )
    sizes = [local(p).numel() for p in parameters.values() if p.requires_grad]
    if sizes and not any(sizes):
        raise InputError(
            "the trained parameters have fewer rows than there are shards, so a shard has nothing "
            "to train; use fewer shards, or train a larger parameter too"
        )
    if options.clip_norm > 0:
        raise InputError(
            "clip_norm would see the norm of one shard only; call torch.nn.utils.clip_grad_norm_ "
            "before the step instead"
        )
    if options.skip_non_finite:
        raise InputError(
            "skip_non_finite would skip one shard only; call zero_grad() before the step if the "
            "norm that clip_grad_norm_ returns is not finite"
        )
    return Shards(mesh)


def _refuse_fsdp1(parameters: Mapping[str, Tensor], workers: int) -> None:
    for name, parameter in parameters.items():
        if getattr(parameter, "_fsdp_flattened", False) and 1 < workers == dist.get_world_size():
            raise InputError(
                f"tensor '{name}' belongs to FullyShardedDataParallel, whose ranks hold different "
                "parts of it; use torch.distributed.fsdp.fully_shard instead"
            )


def _fsdp_modules() -> list[Any]:
    from torch.distributed.fsdp import FSDPModule

    return [module for module in live_modules() if isinstance(module, FSDPModule)]


def to_stored(parameter: Tensor, state: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces the DTensors in a parameter's optimizer state, since a mesh names one replica."""
    for key, value in state.items():
        if is_sharded(value) and value.shape != parameter.shape:
            raise InputError(
                f"the optimizer's '{key}' is sharded unlike its parameter, so it cannot be saved; "
                "use an optimizer with elementwise state, such as AdamW"
            )
    return {key: {"shard": local(v)} if is_sharded(v) else v for key, v in state.items()}


def from_stored(parameter: Tensor, state: Mapping[str, Any]) -> dict[str, Any]:
    """Reverses `to_stored`."""
    if not is_sharded(parameter):
        return dict(state)
    return {
        key: shaped_like(parameter, v["shard"].to(parameter.device)) if isinstance(v, dict) else v
        for key, v in state.items()
    }

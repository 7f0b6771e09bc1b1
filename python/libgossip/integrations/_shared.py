"""What the integrations have in common: checks, averaging, and their part of a checkpoint."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from .. import _core
from .._core import InputError
from .._gossiper import warn
from ..torch._base import TorchGossiper
from ..torch._collectives import checksum, equalise, propagate_errors
from ..torch._engine import shards_state
from ..torch._model import Model

SCALER = "grad_scaler"
FINGERPRINT = "libgossip.integrations.fingerprint"


def require_gossip(optimizer: object, rank: int, size: int) -> TorchGossiper:
    """`rank` and `size` are the framework's, which divides the batches by them."""
    if not isinstance(optimizer, TorchGossiper):
        raise InputError(
            f"{type(optimizer).__name__} does not gossip, so without DDP each rank would train "
            "alone; use libgossip.torch.AdamW, SGD or wrap"
        )
    world = optimizer.world
    if (world.rank, world.size) != (rank, size):
        raise InputError(
            f"the optimizer is rank {world.rank} of {world.size}, but the framework is rank {rank} "
            f"of {size}, so the ranks would not get distinct batches; give it one device per rank, "
            "tell it to use the CPU if there is no GPU, and under mpirun call "
            "libgossip.init() first"
        )
    return optimizer


def equalise_rest(optimizers: Sequence[TorchGossiper], module: nn.Module) -> None:
    """Collective. Broadcasts the module's tensors that no optimizer covers, as DDP would have."""
    if not optimizers or not all(optimizer._broadcasts for optimizer in optimizers):
        return
    covered = {t for optimizer in optimizers for t in optimizer._model.tensors().values()}
    whole = Model([], module)
    tensors = {**whole.module_parameters(), **whole.buffers()}
    rest = {name: tensor for name, tensor in tensors.items() if tensor not in covered}
    equalise(optimizers[0].world, rest)
    statistics = [name for name in rest if name.endswith("running_mean")]
    warn(
        f"no optimizer has the buffer '{name}', so each rank evaluates and keeps its own "
        "statistics; pass buffers=model to the optimizer"
        for name in statistics[:1]
    )


def fingerprint(optimizers: Sequence[TorchGossiper]) -> int:
    """Returns a checksum of the parameters' current values."""
    return checksum(p for optimizer in optimizers for p in optimizer._model.parameters().values())


@contextlib.contextmanager
def averaged(optimizers: Sequence[TorchGossiper]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for optimizer in optimizers:
            stack.enter_context(optimizer.averaged())
        yield


def portable_state(optimizer: TorchGossiper) -> dict[str, Any]:
    """Returns the state for the framework's own file, which is empty if a group shards it."""
    return {} if shards_state(optimizer._options) else optimizer.state_dict()


def load_portable_state(optimizer: TorchGossiper, state: dict[str, Any]) -> None:
    if state and not shards_state(optimizer._options):
        optimizer.load_state_dict(state)


def folders_in(root: Path, count: int) -> list[Path]:
    """Returns the checkpoint folder of each optimizer."""
    return [root / f"optimizer-{index}" for index in range(count)]


def save(
    optimizers: Sequence[TorchGossiper], root: Path, saved_model: int, scaler: Any, keep: int
) -> list[Path]:
    """Collective. `saved_model` is the fingerprint of the model in the framework's own file."""
    shared = {FINGERPRINT: str(saved_model).encode()}
    # Each rank has its own loss scale, of which the frameworks save only rank 0's.
    own = {SCALER: json.dumps(scaler.state_dict()).encode()} if scaler else {}
    folders = folders_in(root, len(optimizers))
    return [each.save(folder, shared, own, keep) for each, folder in zip(optimizers, folders)]


def load(optimizers: Sequence[TorchGossiper], folders: Sequence[Path], scaler: Any) -> None:
    """Collective. Call it after the framework has loaded the average model and rank 0's state."""
    if not optimizers:
        return
    world = optimizers[0].world
    problem = propagate_errors(world, lambda: _why_unusable(folders, fingerprint(optimizers)))
    failed = world.all_gather(bool(problem))
    if any(failed):
        reason = world.broadcast(problem, failed.index(True))
        warn([f"{reason}, so the resume is not exact: all ranks start from the framework's files"])
        return
    for optimizer, folder in zip(optimizers, folders):
        result = optimizer.load(folder)
        if scaler and result and SCALER in result.own:
            scaler.load_state_dict(json.loads(result.own[SCALER]))


def _why_unusable(folders: Sequence[Path], loaded_model: int) -> str:
    """An earlier run or an interrupted save may have left a folder beside newer files."""
    for folder in folders:
        checkpoints = _core.list_checkpoints(folder)
        if not checkpoints:
            return f"there is no gossip state in '{folder}'"
        if _core.read_shared(checkpoints[0], FINGERPRINT) != str(loaded_model).encode():
            return f"the gossip state in '{folder}' belongs to other weights than those loaded"
    return ""

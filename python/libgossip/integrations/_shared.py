"""What the integrations have in common: checks, averaging, and their part of a checkpoint."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._core import InputError
from .._gossiper import warn
from ..torch._base import TorchGossiper
from ..torch._engine import shards_state

SCALER = "grad_scaler"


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


def save(optimizers: Sequence[TorchGossiper], root: Path, scaler: Any, keep: int) -> list[Path]:
    """Collective. Each rank has its own loss scale, of which the frameworks save only rank 0's."""
    own = {SCALER: json.dumps(scaler.state_dict()).encode()} if scaler else {}
    folders = folders_in(root, len(optimizers))
    return [each.save(folder, own=own, keep=keep) for each, folder in zip(optimizers, folders)]


def load(optimizers: Sequence[TorchGossiper], folders: Sequence[Path], scaler: Any) -> None:
    """Collective. Call it after the framework has loaded the average model and rank 0's state."""
    for optimizer, folder in zip(optimizers, folders):
        result = optimizer.load(folder)
        if result is None:
            state = "no" if shards_state(optimizer._options) else "the checkpoint's one"
            warn(
                [
                    f"there is no gossip state in '{folder}', so the resume is not exact: all "
                    f"workers start from the checkpoint's model, with {state} optimizer state"
                ]
            )
        elif scaler and SCALER in result.own:
            scaler.load_state_dict(json.loads(result.own[SCALER]))

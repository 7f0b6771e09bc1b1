"""Checkpoints of a sharded model. The replicas of each shard save to a subfolder of their own.

A crash may leave a checkpoint in only some subfolders, so the parts of one save share a random ID.
"""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Callable

from .. import _core
from .._core import InputError
from ._collectives import propagate_errors
from ._shards import Shards

SAVE_ID = "libgossip.torch.save_id"
MARKER = "shards-{}"
"""This empty file names the number of shards. It appears once the first save is complete."""
KEEP_ALL = 2**31 - 1


def require_same_sharding(folder: Path, shards: Shards | None) -> None:
    """Raises InputError if the folder's checkpoints have another number of shards."""
    saved = {path.name.partition("-")[2] for path in folder.glob(MARKER.format("[0-9]*"))}
    if shards and _core.list_checkpoints(folder):
        saved.add("no")
    own = str(shards.count) if shards else "no"
    if others := saved - {own}:
        raise InputError(
            f"the checkpoints in '{folder}' have {min(others)} shards, but this model has {own}; "
            "shard it in the same way, or export the weights inside averaged() and use another "
            "folder"
        )


def _own_folder(folder: Path, shards: Shards) -> Path:
    return folder / f"shard-{shards.index}-of-{shards.count}"


def save(
    world: _core.Communicator,
    shards: Shards,
    folder: Path,
    keep: int,
    save_shard: Callable[[Path, Mapping[str, bytes], int], Path],
) -> Path:
    """Collective. `save_shard` takes a folder, more shared values, and the number to keep."""

    def on_rank_0(work: Callable[[], object]) -> None:
        shards.propagate_errors(lambda: propagate_errors(world, lambda: world.rank or work()))

    def commit() -> None:
        try:
            (folder / MARKER.format(shards.count)).touch()
        except OSError as error:
            raise InputError(f"cannot write to '{folder}': {error.strerror}") from None
        _core.prune_checkpoints(own, keep)

    if keep < 1:
        raise InputError(f"at least one checkpoint must be kept, not {keep}")
    own = _own_folder(folder, shards)
    on_rank_0(lambda: require_same_sharding(folder, shards))
    save_id = shards.gather(world.broadcast(uuid.uuid4().hex))[0].encode()
    # No shard may remove an old checkpoint until all have the new one.
    path = shards.propagate_errors(lambda: save_shard(own, {SAVE_ID: save_id}, KEEP_ALL))
    on_rank_0(commit)
    return path


def _saved_ids(folder: Path) -> dict[bytes | None, Path]:
    found = {}
    for checkpoint in _core.list_checkpoints(folder):
        try:
            found[_core.read_shared(checkpoint, SAVE_ID)] = checkpoint
        except InputError:
            continue  # It is damaged, so `load` treats it as missing.
    return found


def load(
    world: _core.Communicator,
    shards: Shards,
    folder: Path,
    load_shard: Callable[[Path], _core.LoadResult | None],
) -> _core.LoadResult | None:
    """Collective. Resumes from the newest checkpoint of which every shard is intact.

    `folder` may also be the path that `save` has returned on any shard, which chooses that save.
    """
    chosen = folder if folder.match("shard-*-of-*/*-step-*") else None
    if chosen:
        folder = chosen.parents[1]

    def list_own() -> dict[bytes | None, Path]:
        require_same_sharding(folder, shards)
        found = _saved_ids(_own_folder(folder, shards))
        wanted = _saved_ids(chosen) if chosen else found
        return {save_id: path for save_id, path in found.items() if save_id in wanted}

    own = shards.propagate_errors(lambda: propagate_errors(world, list_own))
    listed = shards.gather(list(own))
    complete = [each for each in listed[0] if all(each in ids for ids in listed)]
    problems = []
    if any(ids[:1] != complete[:1] for ids in listed):
        problems.append(f"the newest checkpoint in '{folder}' lacks a shard")
    for save_id in complete:
        try:
            result = shards.propagate_errors(lambda: load_shard(own[save_id]))  # noqa: B023
        except InputError as error:
            problems.append(str(error))
            continue
        if result:
            result.warnings = [*problems, *result.warnings]
            result.exact = all(shards.gather(result.exact))
        return result
    if not complete and not (folder / MARKER.format(shards.count)).exists():
        return None
    reasons = "; ".join(problems) or "none was found"
    raise InputError(
        f"no checkpoint in '{folder}' has all its shards intact ({reasons}), and some may have "
        "been loaded; restore one from a backup, or start a new run in another folder"
    )

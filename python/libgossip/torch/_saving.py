"""Saves and loads a PyTorch model together with its optimizer and its gossip state."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from torch import Tensor

from .. import _core
from .._core import InputError
from .._gossiper import warn
from . import _collectives, _pickles, _sharded_checkpoints
from ._checkpoints import CONTENTS, EXTRAS, LOCAL_STATE, Contents, Targets, contents_in
from ._tensors import local, overwrite, view_of
from ._tracking import TrackingOptimizer


class SavingOptimizer(TrackingOptimizer):
    def save(
        self,
        folder: str | PathLike[str],
        shared: Mapping[str, bytes] | None = None,
        own: Mapping[str, bytes] | None = None,
        keep: int = 2,
    ) -> Path:
        def save_shard(path: Path, more: Mapping[str, bytes], count: int) -> Path:
            return self._save(path, {**(shared or {}), **more}, own, count)

        with self._collective():
            if self._shards:
                return _sharded_checkpoints.save(
                    self._world, self._shards, Path(folder), keep, save_shard
                )
            return self._world.retry_on_failure(lambda: self._save(folder, shared, own, keep))

    def _save(
        self,
        folder: str | PathLike[str],
        shared: Mapping[str, bytes] | None,
        own: Mapping[str, bytes] | None,
        keep: int,
    ) -> Path:
        contents = Contents.of(self._model, self._active.tensors, self._kind_of_state())
        tensors = self._model.tensors()
        others = {name: local(tensors[name]).detach() for name in contents.others}
        differing = _collectives.differing(self._world, others)
        is_rank_0 = self._world.rank == 0
        extras = {
            "tensors": others if is_rank_0 else differing,
            "edits": self._tracker.history(),
        }
        values = {LOCAL_STATE: self._local_state(), EXTRAS: extras}
        pickles = _collectives.propagate_errors(
            self._world, lambda: {name: _pickles.dumps(v) for name, v in values.items()}
        )
        shared, own = {**(shared or {}), CONTENTS: contents.encode()}, dict(own or {})
        # Rank 0's state is stored as shared, so all get it if the number of workers changes.
        (shared if is_rank_0 else own).update(pickles)
        floats = [view_of(name, tensors[name]) for name in contents.floats]
        return self._engine().save(folder, shared, own, floats, keep)

    def load(self, folder: str | PathLike[str]) -> _core.LoadResult | None:
        path = Path(folder)
        with self._collective():
            if self._shards:
                result = _sharded_checkpoints.load(self._world, self._shards, path, self._load)
            else:
                _collectives.propagate_errors(
                    self._world, lambda: _sharded_checkpoints.require_same_sharding(path, None)
                )
                result = self._load(path)
        if result:
            warn(result.warnings)
        return result

    def _load(self, folder: Path) -> _core.LoadResult | None:
        errors = []
        # Only the engine can tell which checkpoint is the newest intact one.
        for contents in contents_in(self._world, folder):
            try:
                find = functools.partial(Targets.of, self._model, contents)
                targets = _collectives.propagate_errors(self._world, find)
                result = self._load_engine(folder, targets)
            except InputError as error:
                errors.append(error)
                continue
            if result:
                self._load_extras(result, targets)
            return result
        if errors:
            raise errors[0]
        return None

    def _load_engine(
        self, folder: str | PathLike[str], targets: Targets
    ) -> _core.LoadResult | None:
        old = engine = self._active
        if targets.trained and list(targets.trained) != list(old.tensors):
            engine = self._build(targets.trained, steps=1)
        result = None
        try:
            result = engine.native.load(folder, targets.floats)
        finally:
            if engine is not old and not result:
                engine.native.close()
        if result:
            if engine is not old:
                engine.take_over(old, peers=False)
            self._adopt(engine, keep_own=False)
        return result

    def _load_extras(self, result: _core.LoadResult, targets: Targets) -> None:
        shared, own = result.shared, result.own
        tensors: dict[str, Tensor] = {}
        edits = [0, 0, 0]
        for data in filter(None, (shared.get(EXTRAS), own.get(EXTRAS))):
            extras = _pickles.loads(data)
            tensors.update(extras["tensors"])
            edits = extras["edits"]
        for name in targets.others.keys() & tensors.keys():
            overwrite(targets.others[name], tensors[name])

        state = own.get(LOCAL_STATE) or shared.get(LOCAL_STATE)
        kind = json.loads(shared[CONTENTS])["optimizer"] if CONTENTS in shared else None
        if state and not (
            kind in (None, self._kind_of_state())
            and self._restore_local_state(_pickles.loads(state))
        ):
            result.exact = False
            result.warnings += ["the checkpoint holds another optimizer's state, which is unused"]
        self._state_loaded = False
        self._tracker.resume(result.step, edits)
        self._ignore_own_writes()

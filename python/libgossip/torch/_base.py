"""Keeps an engine in sync with a PyTorch model, for the fused optimizers and the wrapper."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from .._gossiper import Gossiper, warn
from .._world import or_default
from . import _collectives, _pickles
from ._amp import has_overflowed
from ._checkpoints import CONTENTS, EXTRAS, LOCAL_STATE, Contents, Targets, contents_in
from ._collectives import Root
from ._engine import Engine, shards_state
from ._model import Buffers, Model
from ._streams import EngineStream
from ._tensors import is_plain, overwrite, view_of


class TorchGossiper(Gossiper, torch.optim.Optimizer):
    """The base of the PyTorch optimizers. It checks the model before each collective call.

    After weights are loaded it resets the engine, and after parameters are frozen, unfrozen, added
    or moved it builds a new one. Collective calls raise InputError inside `averaged()`.
    """

    # This makes GradScaler call step() even after an overflow, so peers are not left waiting.
    _step_supports_amp_scaling = True

    def _start(
        self,
        kind: type[_core.Optimizer | _core.Mixer],
        world: _core.Communicator | None,
        buffers: Buffers,
        options: _core.Options,
    ) -> None:
        self._kind = kind
        self._options = options
        self._world = or_default(world)
        self._broadcasts = options.broadcast_parameters
        self._model = model = Model(self.param_groups, buffers)
        self._state_loaded = False
        self._is_averaged = False
        options.check(self._world.size, kind is _core.Mixer)

        trained = self._wanted(for_step=True)
        _collectives.propagate_errors(
            self._world, lambda: [view_of(*named) for named in trained.items()]
        )
        with EngineStream(next(iter(trained.values())).device).ordered():
            if self._broadcasts:
                _collectives.equalise(self._world, model.tensors())
            self._adopt(self._build(trained, steps=0))
        self._tracker = _core.EditTracker(
            self._world,
            options,
            self.resolved_options(),
            lambda: _collectives.checksum(filter(is_plain, model.weights().values())),
        )
        self._ignore_own_writes()
        warn(self.resolved_options().warnings)

    # Subclasses override these.

    def _read_groups(self) -> None:
        """Updates the options from the parameter groups."""

    def _bind_state(self, keep_own: bool = True) -> None:
        """Connects `state` to the engine. With `keep_own`, its values replace the engine's."""

    def _kind_of_state(self) -> str:
        raise NotImplementedError

    def _local_state(self) -> Any:
        """Returns what a checkpoint must hold besides the engine's state."""
        raise NotImplementedError

    def _restore_local_state(self, state: Any) -> bool:
        """Returns False, and changes nothing, if the state is another optimizer's."""
        raise NotImplementedError

    # These keep the engine in sync with the model.

    def _engine(self) -> _core.Optimizer | _core.Mixer:
        return self._active.native

    def _is_wanted(self, parameter: Tensor, for_step: bool) -> bool:
        """Only a step follows `requires_grad`, so freezing for an evaluation changes nothing."""
        if for_step or parameter not in self._known:
            return parameter.requires_grad
        return self._active.trains(parameter)

    def _wanted(self, for_step: bool) -> dict[str, Tensor]:
        found = {n: p for n, p in self._model.parameters().items() if self._is_wanted(p, for_step)}
        if not found:
            raise InputError("no parameter requires a gradient")
        return found

    def _is_outdated(self, for_step: bool) -> bool:
        every = (parameter for group in self.param_groups for parameter in group["params"])
        wanted = (parameter for parameter in every if self._is_wanted(parameter, for_step))
        return self._active.is_outdated(wanted, self._options)

    def _build(self, tensors: dict[str, Tensor], steps: int) -> Engine:
        keeps_own_start = not self._broadcasts and steps == 0
        return Engine(self._kind, self._world, tensors, self._options, steps, keeps_own_start)

    def _adopt(self, engine: Engine, keep_own: bool = True) -> None:
        self._active = engine
        self._known = set(self._model.parameters().values())
        with torch.inference_mode(False):
            self._bind_state(keep_own)

    def _record_changes(self, for_step: bool) -> None:
        if self._is_averaged:
            raise InputError("this call is not allowed inside averaged(); end that block first")
        self._model.groups = self.param_groups
        self._read_groups()
        writes = self._active.take_writes()
        outdated = self._is_outdated(for_step)
        self._tracker.record(writes, len(self._active.tensors), self._state_loaded, outdated)
        self._state_loaded = False
        if not outdated:
            self._bind_state()

    def _before_step(self, found_inf: Tensor | None = None) -> None:
        """Waits for all ranks only if the model has changed."""
        self._record_changes(for_step=True)
        if self._tracker.needs_sync():
            self._repair(self._tracker.plan_repairs(), found_inf, for_step=True)

    def _synchronize(self) -> None:
        """Repairs any changes to the model at the start of a collective call."""
        self._record_changes(for_step=False)
        self._repair(self._tracker.plan_repairs(), found_inf=None, for_step=False)

    def _repair(self, repairs: _core.Repairs, found_inf: Tensor | None, for_step: bool) -> None:
        warn(self._model.take_warnings())
        weights_from, state_from = (
            None if rank is None else Root(self._world, rank)
            for rank in (repairs.weights_from, repairs.state_from)
        )
        if weights_from:
            # An edit that was undone, as after an evaluation, leaves the gradients valid.
            weights_differ = _collectives.differing(self._world, self._model.weights())
            weights_from.run(self._broadcast_model)
            if weights_differ:
                has_gradients = not has_overflowed(found_inf)
                weights_from.run(lambda root: self._broadcast_gradients(root, has_gradients))
        if state_from:
            state_from.run(self._broadcast_local_state)
        # A new engine starts as if the loaded weights had been there from the beginning.
        if repairs.rebuild or (repairs.reset and self._tracker.steps() == 0):
            self._rebuild(self._wanted(for_step))
        elif repairs.reset:
            self._engine().reset_state()
        if state_from:
            state_from.run(self._active.broadcast_state)
        if repairs.rebuild or repairs.reset:
            self._ignore_own_writes()

    def _rebuild(self, tensors: dict[str, Tensor]) -> None:
        old, steps = self._active, self._tracker.steps()
        kept, parameters = set(tensors.values()), set(self._model.parameters().values())
        frozen = {n: p for n, p in old.tensors.items() if p not in kept and p in parameters}
        added = {n: p for n, p in self._model.parameters().items() if p not in self._known}
        _collectives.propagate_errors(
            self._world, lambda: [view_of(*named) for named in tensors.items()]
        )
        _collectives.average(self._world, frozen)
        if self._broadcasts:
            _collectives.equalise(self._world, added)
        for parameter in frozen.values():
            parameter.grad = None  # Otherwise a wrapped optimizer would keep updating it.

        new = self._build(tensors, steps)
        new.take_over(old)
        self._adopt(new)
        if steps > 0 and shards_state(self._options):
            warn([f"the momentum restarts from 0 after step {steps}, since a group shards it"])

    def _broadcast_model(self, root: int) -> None:
        _collectives.broadcast(self._world, self._model.tensors(), root)

    def _broadcast_gradients(self, root: int, has_gradients: bool) -> None:
        """Replaces the other ranks' gradients, which came from the overwritten weights."""
        parameters = self._model.parameters().values()
        gradients = [p.grad if has_gradients else None for p in parameters]
        for parameter, gradient in zip(parameters, self._broadcast_object(gradients, root)):
            if self._world.rank != root:
                parameter.grad = None if gradient is None else gradient.to(parameter.device)

    def _broadcast_local_state(self, root: int) -> None:
        state = self._broadcast_object(self._local_state(), root)
        if self._world.rank != root:
            self._restore_local_state(state)
        self._state_loaded = False
        self._model.groups = self.param_groups
        self._read_groups()

    def _broadcast_object(self, value: Any, root: int) -> Any:
        is_root = self._world.rank == root
        data = _collectives.propagate_errors(
            self._world, lambda: _pickles.dumps(value) if is_root else b""
        )
        return _pickles.loads(_collectives.broadcast_bytes(self._world, data, root))

    def _ignore_own_writes(self) -> None:
        """Keeps the library's own writes from counting as the trainer's edits."""
        torch.clear_autocast_cache()
        self._active.take_writes()
        self._tracker.accept_weights()

    def _finish_step(self, result: _core.StepResult) -> None:
        torch.autograd.graph.increment_version(self._active.tensors.values())
        self._active.take_writes()
        self._tracker.record_step(result)
        self._report(result)
        warn(self._tracker.take_warnings())

    @contextlib.contextmanager
    def _collective(self, writes: bool = False) -> Iterator[None]:
        with self._active.on_stream():
            self._synchronize()
            yield
        if writes:
            self._ignore_own_writes()
        warn(self._tracker.take_warnings())

    # The collective calls.

    def join(self) -> _core.StepResult:
        with self._active.on_stream():
            self._before_step()
            result = self._tracker.join(self._join)
        torch.clear_autocast_cache()
        with self._collective(writes=True):
            pass  # It repairs the changes that the others made while this rank was waiting.
        return self._report(result)

    def _join(self) -> _core.StepResult:
        return self._engine().join()

    def set_peers(self, peers: int) -> None:
        with self._collective(writes=True):
            super().set_peers(peers)

    def consensus_distance(self) -> float:
        with self._collective():
            return super().consensus_distance()

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Collective. Swaps in the average parameters and buffers for a `with` block.

        Integer buffers take rank 0's values. Each worker gets its own values back at the end of the
        block, and no later result changes.
        """
        with self._collective():
            own = {name: buffer.detach().clone() for name, buffer in self._model.buffers().items()}
            with contextlib.ExitStack() as stack:
                stack.callback(self._restore_buffers, own)
                _collectives.average(self._world, self._model.buffers())
                stack.enter_context(super().averaged())
                scope = stack.pop_all()
        self._is_averaged = True
        torch.clear_autocast_cache()  # It holds 16-bit copies of this rank's own weights.
        try:
            yield
        finally:
            with self._active.on_stream():
                scope.close()

    def _restore_buffers(self, own_buffers: dict[str, Tensor]) -> None:
        for name, buffer in self._model.buffers().items():
            if name in own_buffers and own_buffers[name].shape == buffer.shape:
                overwrite(buffer, own_buffers[name])
        self._is_averaged = False
        self._active.take_writes()
        torch.clear_autocast_cache()

    def _untrained(self) -> dict[str, Tensor]:
        return {name: t for name, t in self._model.tensors().items() if not self._active.trains(t)}

    def average_parameters(self) -> None:
        """Collective. Replaces every worker's parameters and buffers with their average."""
        with self._collective(writes=True):
            super().average_parameters()
            _collectives.average(self._world, self._untrained())

    def broadcast_parameters(self, root: int = 0) -> None:
        """Collective. Gives every worker the parameters and buffers of rank `root`.

        Frozen parameters are included. It then calls `reset_state`.
        """
        with self._active.on_stream():
            self._record_changes(for_step=False)
            Root(self._world, root).run(self._broadcast_model)
            self.reset_state()

    def reset_state(self) -> None:
        with self._active.on_stream():
            self._record_changes(for_step=False)
        self._tracker.accept_weights()
        with self._collective(writes=True):
            if self._tracker.steps() == 0:
                self._rebuild(self._wanted(for_step=False))
            else:
                super().reset_state()

    def broadcast_state(self, root: int = 0) -> None:
        """Collective. Gives every worker the parameter groups and optimizer state of `root`."""
        with self._active.on_stream():
            self._record_changes(for_step=False)
            source = Root(self._world, root)
            source.run(self._broadcast_local_state)
            if any(self._world.all_gather(self._is_outdated(for_step=False))):
                self._rebuild(self._wanted(for_step=False))
            source.run(self._active.broadcast_state)
        self._tracker.accept_state()

    def set_batch_weight(self, weight: float) -> None:
        """Scales this worker's gradients from the next step on. Not collective.

        With unequal batches, pass this batch's size divided by the workers' mean batch size. After
        `wrap` it raises InputError, unless `average_gradients` is set.
        """
        self._active.set_batch_weight(weight)

    def save(
        self,
        folder: str | PathLike[str],
        shared: Mapping[str, bytes] | None = None,
        own: Mapping[str, bytes] | None = None,
        keep: int = 2,
    ) -> Path:
        with self._collective():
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
        others = {name: tensors[name].detach() for name in contents.others}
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
        errors = []
        with self._collective():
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
                    warn(result.warnings)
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

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "a gossip optimizer cannot be pickled or copied; use state_dict() or save()"
        )

"""Keeps an engine in sync with a PyTorch model, for the fused optimizers and the wrapper."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from .._gossiper import Gossiper, warn
from .._world import or_default
from . import _collectives, _pickles
from ._amp import has_overflowed
from ._collectives import Root
from ._engine import Engine, shards_state
from ._model import Buffers, Model
from ._modules import ddp_warnings
from ._shards import Shards, find_shards
from ._streams import EngineStream
from ._tensors import is_plain, local, require_viewable, shaped_like


class TrackingOptimizer(Gossiper, torch.optim.Optimizer):
    """An optimizer that checks the model before each collective call.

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
        self._has_looked_for_ddp = False
        self._masters: dict[Tensor, Tensor] = {}

        with model.own_names_in_errors():
            self._shards = self._find_shards()
            options.check(self._world.size, kind is _core.Mixer)
            trained = self._wanted(for_step=True)
            _collectives.propagate_errors(self._world, lambda: require_viewable(trained))
            with EngineStream(next(iter(trained.values())).device).ordered():
                if self._broadcasts:
                    _collectives.equalise(self._world, model.tensors())
                self._adopt(self._build(trained, steps=0))
        # The garbage collector cannot see the tracker's references, so they must form no cycle.
        weak_model = weakref.proxy(model)
        self._tracker = _core.EditTracker(
            self._world,
            options,
            self.resolved_options(),
            lambda: _collectives.checksum(filter(is_plain, weak_model.weights().values())),
        )
        self._ignore_own_writes()
        warn(self.resolved_options().warnings)

    def _find_shards(self) -> Shards | None:
        """Collective. For a sharded model, it narrows the world to the holders of this shard."""
        shards = _collectives.propagate_errors(
            self._world,
            lambda: find_shards(
                self._model.parameters(with_empty=True), self._options, self._world.size
            ),
        )
        self._world.require_agreement([("the number of shards", str(shards and shards.count))])
        if shards:
            shards.reshard()
            self._world = self._world.split(shards.index)
        return shards

    def _reshard(self) -> None:
        if self._shards:
            self._shards.reshard()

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
        groups = [group["params"] for group in self.param_groups]
        if not for_step:
            groups = [[p for p in group if self._is_wanted(p, for_step)] for group in groups]
        return self._active.is_outdated(groups, self._options, skip_frozen=for_step)

    def _build(self, tensors: dict[str, Tensor], steps: int) -> Engine:
        keeps_own_start = not self._broadcasts and steps == 0
        return Engine(
            self._kind, self._world, tensors, self._options, steps, keeps_own_start, self._masters
        )

    def _adopt(self, engine: Engine, keep_own: bool = True) -> None:
        self._active = engine
        self._masters = engine.masters
        self._known = set(self._model.parameters().values())
        with torch.inference_mode(False):
            self._bind_state(keep_own)

    def _record_changes(self, for_step: bool) -> None:
        if self._is_averaged:
            raise InputError("this call is not allowed inside averaged(); end that block first")
        if not for_step:
            self._reshard()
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
            with self._model.own_names_in_errors():
                self._repair(self._tracker.plan_repairs(), found_inf, for_step=True)
        # A framework wraps the model only after it has been given the optimizer.
        if not self._has_looked_for_ddp:
            self._has_looked_for_ddp = True
            warn(ddp_warnings(set(self._active.tensors.values()), self._world.size))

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
        _collectives.propagate_errors(self._world, lambda: require_viewable(tensors))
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
        _collectives.broadcast(self._world, self._active.named_masters(), root)

    def _broadcast_gradients(self, root: int, has_gradients: bool) -> None:
        """Replaces the other ranks' gradients, which came from the overwritten weights."""
        parameters = self._model.parameters().values()
        gradients = [
            local(p.grad) if has_gradients and p.grad is not None else None for p in parameters
        ]
        for parameter, gradient in zip(parameters, self._broadcast_object(gradients, root)):
            if self._world.rank != root:
                parameter.grad = (
                    None
                    if gradient is None
                    else shaped_like(parameter, gradient.to(parameter.device))
                )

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
        self._active.increment_versions()
        self._tracker.record_step(result)
        self._report(result)
        warn(self._tracker.take_warnings())

    @contextlib.contextmanager
    def _collective(self, writes: bool = False) -> Iterator[None]:
        with self._active.on_stream(), self._model.own_names_in_errors():
            self._synchronize()
            yield
        if writes:
            self._ignore_own_writes()
        warn(self._tracker.take_warnings())

"""One C++ optimizer or mixer, on a fixed set of tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from .. import _core
from .._world import keep_until_worker_ends
from ._collectives import broadcast, differing
from ._streams import EngineStream
from ._tensors import empty_in_float32, local, overwrite, shaped_like, view_of


def _master_for(memory: Tensor, old: Tensor | None) -> Tensor:
    """The library fills a master from the weights, wherever it does not round to them."""
    layout = (memory.device, memory.shape, memory.stride())
    if old is not None and (old.device, old.shape, old.stride()) == layout:
        return old
    with torch.inference_mode(False):
        master = empty_in_float32(memory).zero_()
        return master.copy_(old) if old is not None and old.shape == memory.shape else master


def _kind_of_momentum(options: _core.Options) -> object:
    return options.momentum > 0, options.nesterov


def shards_state(options: _core.Options) -> bool:
    """Returns whether each rank of a group holds only a slice of the momentum."""
    return options.group_size != 1 and (options.momentum > 0 or options.local_optimizer != "sgd")


class Engine:
    def __init__(
        self,
        kind: type[_core.Optimizer | _core.Mixer],
        world: _core.Communicator,
        tensors: dict[str, Tensor],
        options: _core.Options,
        steps: int,
        keeps_own_start: bool,
        masters: dict[Tensor, Tensor],
    ) -> None:
        """Collective. Each rank keeps its own values, unless the algorithm needs them equal.

        `masters` are those of the engine that this one replaces.
        """
        self.tensors = tensors
        self._world = world
        # These keep the viewed memory alive if the model moves.
        self._memory = [local(tensor).detach() for tensor in tensors.values()]
        self.masters = {
            tensor: _master_for(memory, masters.get(tensor))
            for tensor, memory in zip(tensors.values(), self._memory)
            if memory.dtype != torch.float32
        }
        """The float32 copy of each 16-bit tensor, which is what the engine trains and mixes."""
        self._momentum = _kind_of_momentum(options)
        self._batch_weight = 1.0
        self._stream = EngineStream(self._memory[0].device)
        self._stream.configure(options)

        world.require_agreement(
            [("the number of trained tensors", str(len(tensors)))]
            + [
                (f"tensor '{name}'", f"{list(memory.shape)} by {memory.stride()}")
                for name, memory in zip(tensors, self._memory)
            ]
        )
        views = [view_of(name, t, self.masters.get(t)) for name, t in tensors.items()]
        self._trained = _core.TrainedTensors(tuple(tensors.values()))
        self._may_share_versions = True
        values = {**self.named_masters(), **dict(zip(tensors, self._memory))}
        own = {name: t.clone() for name, t in differing(world, values).items()}
        # Some algorithms can only be constructed from a common start, but all can be reset.
        options.broadcast_parameters = not (own and keeps_own_start)
        self.native = kind(world, views, options)
        keep_until_worker_ends(self.native)
        if own and not keeps_own_start:
            for name, copy in own.items():
                overwrite(values[name], copy)
            self.native.reset_state()
        self.native.set_step(steps)

    def take_over(self, old: Engine, peers: bool = True) -> None:
        """Collective. Destroys `old`, and keeps its settings and the flags still in flight."""
        count = old.native.resolved_options().peers
        self.native.raise_flags(old.native.close())
        if peers and count != self.native.resolved_options().peers:
            self.native.set_peers(count)
        if old._batch_weight != 1:
            self.set_batch_weight(old._batch_weight)

    def named_masters(self) -> dict[str, Tensor]:
        named = self.tensors.items()
        return {f"master of {name}": self.masters[t] for name, t in named if t in self.masters}

    def trains(self, tensor: Tensor) -> bool:
        return tensor in self._trained

    def is_outdated(
        self, groups: list[Iterable[Tensor]], options: _core.Options, skip_frozen: bool
    ) -> bool:
        """Returns whether training these tensors with these options needs a new engine."""
        has_tensors = self._trained.are(groups, skip_frozen)
        return not has_tensors or _kind_of_momentum(options) != self._momentum

    def take_writes(self) -> int:
        """Returns how often the tensors have been changed in place since the last call."""
        return self._trained.take_writes()

    def increment_versions(self) -> None:
        """Tells autograd that a step has changed the tensors. That counts as no write."""
        torch.autograd.graph.increment_version(self.tensors.values())
        if self._may_share_versions:
            # Views of one tensor share a counter, which then advances once for each of them.
            self._may_share_versions = self.take_writes() != len(self.tensors)
        else:
            self._trained.ignore_one_write()

    @contextlib.contextmanager
    def on_stream(self) -> Iterator[None]:
        """Surrounds every call that reads or writes tensors, and orders it with the caller."""
        with self._stream.ordered():
            if isinstance(self.native, _core.Optimizer):
                self.native.update_step_counts()
            yield

    @property
    def optimizer(self) -> _core.Optimizer:
        if not isinstance(self.native, _core.Optimizer):
            raise _core.InputError(
                "wrap mixes parameters and never sees a gradient; scale the loss instead, or pass "
                "average_gradients=True"
            )
        return self.native

    def step(self, found_inf: Tensor | None, fp16_factor: Tensor | None = None) -> _core.StepResult:
        """If `found_inf` is given and not 0, the gradients are left out. The device checks that.

        Float16 gradients are multiplied by `fp16_factor` in float32, where they cannot underflow.
        """

        def in_float32(index: int, gradient: Tensor) -> Tensor:
            copy = empty_in_float32(self._memory[index]).copy_(local(gradient).to_dense())
            if fp16_factor is not None and gradient.dtype == torch.float16:
                copy.mul_(fp16_factor.to(copy.device))
            return copy

        gradients = self._trained.gradients(in_float32, fp16_factor is not None)
        if found_inf is None:
            return self.optimizer.step(gradients)
        flag = found_inf.to(self._memory[0].device, torch.float32)
        return self.optimizer.step(gradients, flag.data_ptr())

    def set_batch_weight(self, weight: float) -> None:
        self.optimizer.set_batch_weight(weight)
        self._batch_weight = weight

    def broadcast_state(self, root: int) -> None:
        if isinstance(self.native, _core.Optimizer):
            self.native.broadcast_state(root)
        # A loaded state includes the masters, which must stay equal where the ranks share a model.
        if self.native.resolved_options().shares_one_model:
            broadcast(self._world, self.named_masters(), root)

    def momentum(self) -> dict[Tensor, Tensor]:
        """Returns each parameter's momentum, as a view of the engine's memory."""
        flat = self.optimizer.torch_momentum()
        return {} if flat is None else self.per_parameter(flat)

    def per_parameter(self, flat: Tensor) -> dict[Tensor, Tensor]:
        """Cuts a model-sized vector into views, each laid out like its parameter."""
        parts = flat.split([memory.numel() for memory in self._memory])
        return {
            parameter: shaped_like(parameter, part.as_strided(memory.shape, memory.stride()))
            for parameter, memory, part in zip(self.tensors.values(), self._memory, parts)
        }

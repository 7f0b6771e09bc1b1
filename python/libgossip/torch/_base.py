"""The collective calls that all PyTorch optimizers share, besides saving and loading."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NoReturn

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from . import _collectives
from ._collectives import Root
from ._saving import SavingOptimizer
from ._tensors import overwrite


class TorchGossiper(SavingOptimizer):
    """The base of the PyTorch optimizers."""

    @property
    def world(self) -> _core.Communicator:
        """The workers that this one gossips with. Under FSDP, those that hold the same shard."""
        return self._world

    def raise_flags(self, flags: int) -> None:
        if self._shards:
            raise InputError(
                "flags would reach only the ranks with this shard; use libgossip.torch.all_reduce"
            )
        super().raise_flags(flags)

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
            own = super().consensus_distance()
        return sum(self._shards.gather(own)) if self._shards else own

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
                self._average(self._model.buffers())
                stack.enter_context(super().averaged())
                scope = stack.pop_all()
        self._is_averaged = True
        torch.clear_autocast_cache()  # It holds 16-bit copies of this rank's own weights.
        try:
            yield
        finally:
            self._reshard()
            with self._active.on_stream():
                scope.close()

    def _average(self, tensors: dict[str, Tensor]) -> None:
        _collectives.average(self._world, tensors)
        if self._shards:
            self._shards.average_unsharded(self._model.buffers())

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
            self._average(self._untrained())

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

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "a gossip optimizer cannot be pickled or copied; use state_dict() or save()"
        )

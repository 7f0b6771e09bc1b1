from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

import torch
from torch import Tensor

from .. import _core
from .._gossiper import LOCAL_STEP, make_options
from ._base import TorchGossiper


class Wrapped(TorchGossiper[_core.Mixer]):
    """Another optimizer's step, and then a round of gossip. It shares its groups and its state."""

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        *,
        buffers: Iterable[Tensor] = (),
        world: _core.Communicator | None = None,
        **options: Any,
    ) -> None:
        if isinstance(optimizer, TorchGossiper) or not isinstance(optimizer, torch.optim.Optimizer):
            raise _core.InputError("wrap takes a torch.optim.Optimizer that does not gossip yet")
        torch.optim.Optimizer.__init__(self, [{"params": []}], optimizer.defaults)
        self.optimizer = optimizer
        self._share_state()
        self._start(_core.Mixer, world, buffers, make_options(options, LOCAL_STEP))

    def _share_state(self) -> None:
        self.param_groups, self.state = self.optimizer.param_groups, self.optimizer.state

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Collective, but it waits for this worker's peers only."""
        engine = self._engine()
        loss = None
        if self._unscale():
            loss = self.optimizer.step(closure) if closure else self.optimizer.step()
        self._advance(engine.mix)
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """The wrapped optimizer's. Only `save` also keeps the state of the gossip."""
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """All workers must call it. The gossip starts anew, from the weights at the next step."""
        self._restore_local_state(state_dict)
        self._native = None

    def _local_state(self) -> Any:
        return self.optimizer.state_dict()

    def _restore_local_state(self, state: Any) -> None:
        if state:
            self.optimizer.load_state_dict(state)
            self._share_state()


def wrap(
    optimizer: torch.optim.Optimizer,
    *,
    buffers: Iterable[Tensor] = (),
    world: _core.Communicator | None = None,
    **options: Any,
) -> Wrapped:
    """Collective. Adds gossip to any optimizer; the keywords are as those of `SGD`."""
    return Wrapped(optimizer, buffers=buffers, world=world, **options)

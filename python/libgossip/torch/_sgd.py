from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from .._gossiper import make_options
from ._engine import Engine
from ._fused import Fused, State
from ._model import Buffers


class SGD(Fused):
    """A replacement for `torch.optim.SGD` that also compresses and mixes, in one fused pass.

    `buffers` is the module, or its buffers. They stay local to their worker, but are averaged and
    saved with the model. `world` defaults to the communicator of the last `init`. `options` are the
    members of `gossip::Options`, such as `compressor="int4"`.

    Construction is collective, and by default copies rank 0's model to all workers. It raises
    InputError for an invalid option, a nonzero `dampening`, or a trained parameter that is not
    dense float32, bfloat16 or float16.
    """

    _OWN_KEY = "momentum"

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        buffers: Buffers = (),
        world: _core.Communicator | None = None,
        **options: Any,
    ) -> None:
        # These are the keys of torch.optim.SGD, so that either loads the other's state.
        defaults = dict(
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=False,
        )
        torch.optim.Optimizer.__init__(self, params, defaults)
        self._options = make_options({**options, "lr": float(lr)}, without=["local_optimizer"])
        self._read_groups()
        self._start(_core.Optimizer, world, buffers, self._options)

    def _read_groups(self) -> None:
        groups = self.param_groups
        if any(group["dampening"] or group["maximize"] for group in groups):
            raise InputError(
                "the fused SGD has no dampening or maximize; wrap a torch.optim.SGD instead"
            )
        if len({group["nesterov"] for group in groups if group["momentum"]}) > 1:
            raise InputError(
                "nesterov must be the same in all groups; or wrap a torch.optim.SGD instead"
            )
        self._options.momentum = max(float(group["momentum"]) for group in groups)
        self._options.nesterov = any(group["nesterov"] and group["momentum"] for group in groups)

    def _views_in(self, engine: Engine) -> dict[Tensor, State]:
        return {p: {"momentum_buffer": view} for p, view in engine.momentum().items()}

    def _settings_of(self, group: dict[str, Any]) -> tuple[float, ...]:
        return (float(group["momentum"]),)

    def _apply_settings(self, optimizer: _core.Optimizer, index: int, *settings: float) -> None:
        optimizer.set_momentum(index, *settings)

    def _kind_of_state(self) -> str:
        return "libgossip.torch.SGD"

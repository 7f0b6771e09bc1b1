from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from .._gossiper import make_options
from ._base import TorchGossiper
from ._tensors import gradient_of


class SGD(TorchGossiper[_core.Optimizer]):
    """`torch.optim.SGD`, compression and mixing in one pass over memory. Making one is collective.

    `options` are those of `gossip::Options`, such as `compressor="topk:0.01"`. `buffers`, such as
    `model.buffers()`, stay with their worker, and are averaged and saved wherever the model is.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        buffers: Iterable[Tensor] = (),
        world: _core.Communicator | None = None,
        **options: Any,
    ) -> None:
        # The keys of torch.optim.SGD, so that either loads the other's state.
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
        self._rates: list[tuple[float, float, float]] = []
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

    def _signature(self) -> object:
        self._read_groups()
        return super()._signature(), self._options.momentum > 0, self._options.nesterov

    def _build(self) -> _core.Optimizer:
        engine = super()._build()
        self._rates = []
        self._share_momentum(engine, carry_over=True)
        return engine

    def _share_momentum(self, engine: _core.Optimizer, carry_over: bool) -> None:
        """Makes `state` a view of the engine's memory."""
        flat = engine.torch_momentum()
        if flat is None:
            return
        for parameter, part in zip(self._trained, flat.split([p.numel() for p in self._trained])):
            view = part.as_strided(parameter.shape, parameter.stride())
            earlier = self.state[parameter].get("momentum_buffer")
            if carry_over and earlier is not None:
                view.copy_(earlier)
            self.state[parameter]["momentum_buffer"] = view

    def _set_rates(self, engine: _core.Optimizer) -> float:
        """Returns the rate that each group's is a factor of."""
        lr = max(float(group["lr"]) for group in self.param_groups)
        rates = [
            (
                float(group["lr"]) / lr if lr else 1.0,
                float(group["weight_decay"]),
                float(group["momentum"]),
            )
            for group in self.param_groups
        ]
        if rates != self._rates:
            for index, group in enumerate(self._group_of):
                engine.set_rates(index, *rates[group])
            self._rates = rates
        return lr

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Collective, but it waits for this worker's peers only."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            engine = self._engine()
            is_finite = self._unscale()
            gradients = [gradient_of(p) if is_finite else None for p in self._trained]
            addresses = [0 if gradient is None else gradient.data_ptr() for gradient in gradients]
            self._advance(lambda: engine.step(self._set_rates(engine), addresses))
        return loss

    def state_dict(self) -> dict[str, Any]:
        """This worker's, as `torch.optim.SGD` has it. Only `save` also keeps the gossip's."""
        self._refuse_divided_momentum()
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """All workers must call it. The gossip starts anew, from the weights at the next step."""
        self._refuse_divided_momentum()
        super().load_state_dict(state_dict)
        self._native = None

    def _refuse_divided_momentum(self) -> None:
        if self._options.group_size != 1 and self._options.momentum > 0:
            raise InputError("a group divides the momentum among its ranks; use save() and load()")

    def _local_state(self) -> Any:
        return [{k: v for k, v in group.items() if k != "params"} for group in self.param_groups]

    def _restore_local_state(self, state: Any) -> None:
        for group, saved in zip(self.param_groups, state or ()):
            group.update(saved)
        assert self._native is not None
        self._share_momentum(self._native, carry_over=False)

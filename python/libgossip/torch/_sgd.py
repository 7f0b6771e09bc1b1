from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from .._gossiper import make_options
from ._amp import unscale
from ._base import TorchGossiper
from ._engine import Engine
from ._model import Buffers


class SGD(TorchGossiper):
    """`torch.optim.SGD`, compression and mixing in one pass over memory. Making one is collective.

    `options` are those of `gossip::Options`, such as `compressor="topk:0.01"`. `buffers` is the
    module, or its buffers. They stay with their worker, and are averaged and saved with the model.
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
        buffers: Buffers = (),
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

    def _adopt(self, engine: Engine, keep_own: bool = True) -> None:
        self._rates: list[tuple[float, float, float]] = []
        with torch.inference_mode(False):
            self._momentum = engine.momentum()
        super()._adopt(engine, keep_own)

    def _bind_state(self, keep_own: bool = True) -> None:
        """Makes `state` a view of the engine's memory, also after it was loaded or cleared."""
        for parameter, view in self._momentum.items():
            state = self.state[parameter]
            own = state.get("momentum_buffer")
            if own is view:
                continue
            if keep_own and own is None:
                view.zero_()
            elif keep_own:
                view.copy_(own.detach())
            state["momentum_buffer"] = view

    def _set_rates(self) -> None:
        """The engine has one learning rate, of which each group's is a factor."""
        optimizer, groups = self._active.optimizer, self.param_groups
        lr = max(float(group["lr"]) for group in groups)
        optimizer.set_lr(lr)
        rates = [
            (float(g["lr"]) / lr if lr else 1.0, float(g["weight_decay"]), float(g["momentum"]))
            for g in groups
        ]
        if rates == self._rates:
            return
        of_parameter = {p: each for group, each in zip(groups, rates) for p in group["params"]}
        for index, parameter in enumerate(self._active.tensors.values()):
            factor, weight_decay, momentum = of_parameter[parameter]
            optimizer.set_lr_factor(index, factor)
            optimizer.set_weight_decay(index, weight_decay)
            optimizer.set_momentum(index, momentum)
        self._rates = rates

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Collective, but it waits for this worker's peers only."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            is_finite = unscale(self)
            self._before_step(is_finite)
            self._set_rates()
            self._finish_step(self._active.step(is_finite))
        return loss

    def _join(self) -> _core.StepResult:
        self._set_rates()  # Under allreduce a rank that has joined takes the others' steps.
        return super()._join()

    def state_dict(self) -> dict[str, Any]:
        """This worker's, as `torch.optim.SGD` has it. Only `save` also keeps the gossip's."""
        self._refuse_divided_momentum()
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """If all workers call it, the gossip is reinitialised at the next step."""
        self._refuse_divided_momentum()
        super().load_state_dict(state_dict)
        self._state_loaded = True

    def _refuse_divided_momentum(self) -> None:
        if self._options.group_size != 1 and self._options.momentum > 0:
            raise InputError("a group divides the momentum among its ranks; use save() and load()")

    def _kind_of_state(self) -> str:
        return "libgossip.torch.SGD"

    def _local_state(self) -> Any:
        """Returns the groups. In place of a parameter is its momentum, if the engine lacks it."""

        def momentum_of(parameter: Tensor) -> Tensor | None:
            own = self.state.get(parameter, {}).get("momentum_buffer")
            return None if own is None or own is self._momentum.get(parameter) else own.clone()

        return [{**g, "params": list(map(momentum_of, g["params"]))} for g in self.param_groups]

    def _restore_local_state(self, state: Any) -> bool:
        if not isinstance(state, list):
            return False
        for group, saved in zip(self.param_groups, state):
            for parameter, momentum in zip(group["params"], saved.pop("params", ())):
                if momentum is not None:
                    self.state[parameter]["momentum_buffer"] = momentum.to(parameter.device)
                elif parameter not in self._momentum:
                    self.state.pop(parameter, None)
            group.update(saved)
        return True

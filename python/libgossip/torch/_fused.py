"""The base of the fused optimizers, which maps PyTorch's groups and state to the engine's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from ._amp import unscale
from ._base import TorchGossiper
from ._engine import Engine, shards_state
from ._shards import from_stored, to_stored
from ._tensors import is_sharded, local, shaped_like

State = dict[str, Tensor]
"""The optimizer's state for one parameter, under PyTorch's keys."""

MASTER = "master"
"""The key of a 16-bit parameter's float32 copy in its state."""


class Fused(TorchGossiper):
    """The engine takes the local step, in the same pass over memory as compression and mixing."""

    _OWN_KEY: str
    """A key that the groups of this optimizer have, and those of the other fused ones lack."""

    # Subclasses override these.

    def _views_in(self, engine: Engine) -> dict[Tensor, State]:
        """Returns each trained parameter's state, as views of the engine's memory."""
        raise NotImplementedError

    def _settings_of(self, group: dict[str, Any]) -> tuple[float, ...]:
        """Returns a group's settings, other than its learning rate and weight decay."""
        raise NotImplementedError

    def _apply_settings(self, optimizer: _core.Optimizer, index: int, *settings: float) -> None:
        raise NotImplementedError

    # These keep the engine and PyTorch's dictionaries in sync.

    def _adopt(self, engine: Engine, keep_own: bool = True) -> None:
        self._applied: Sequence[tuple[float, ...]] = []
        self._applied_members: list[object] = []
        self._bound_state: list[object] | None = None
        with torch.inference_mode(False):
            self._views = self._views_in(engine)
            for parameter, master in engine.masters.items():
                self._views.setdefault(parameter, {})[MASTER] = shaped_like(parameter, master)
        for parameter, state in self.state.items():
            if parameter not in engine.masters:
                state.pop(MASTER, None)
        self._empty_states = self._states_of_empty_shards() if self._shards else {}
        super()._adopt(engine, keep_own)

    def _states_of_empty_shards(self) -> dict[Tensor, State]:
        """The engine skips these, but `torch.distributed.checkpoint` needs every key on every rank.

        They borrow the step count of the first trained parameter.
        """
        first = next(iter(self._views.values()), {})
        states = {}
        for parameter in (p for group in self.param_groups for p in group["params"]):
            if is_sharded(parameter) and parameter.requires_grad and local(parameter).numel() == 0:
                empty = shaped_like(parameter, local(parameter).detach().float())
                state = {
                    key: v if key == "step" else empty for key, v in first.items() if key != MASTER
                }
                states[parameter] = (
                    state if parameter.dtype == torch.float32 else {**state, MASTER: empty}
                )
        return states

    def _bind_state(self, keep_own: bool = True) -> None:
        """Makes `state` a view of the engine's memory, also after it was loaded or cleared."""
        if self._bound_state is not None and _core.matches_snapshot(self.state, self._bound_state):
            return
        self.state.update({p: dict(state) for p, state in self._empty_states.items()})
        for parameter, views in self._views.items():
            state = self.state[parameter]
            for key, view in views.items():
                own = state.get(key)
                if own is view:
                    continue
                # Clearing the state resets the optimizer, and leaves the weights' precision alone.
                if keep_own and own is None and key != MASTER:
                    local(view).zero_()
                elif keep_own and own is not None:
                    local(view).copy_(local(torch.as_tensor(own)).detach())
                state[key] = view
        self._bound_state = _core.snapshot(self.state)

    def _apply_groups(self) -> None:
        """Applies the groups' settings. Each learning rate becomes a factor on the largest."""
        optimizer, groups = self._active.optimizer, self.param_groups
        lr = max(float(group["lr"]) for group in groups)
        optimizer.set_lr(lr)
        wanted = [
            (float(g["lr"]) / lr if lr else 1.0, float(g["weight_decay"]), *self._settings_of(g))
            for g in groups
        ]
        members = [group["params"] for group in groups]
        if wanted == self._applied and _core.matches_snapshot(members, self._applied_members):
            return
        of_parameter = {p: each for group, each in zip(groups, wanted) for p in group["params"]}
        for index, parameter in enumerate(self._active.tensors.values()):
            factor, weight_decay, *settings = of_parameter[parameter]
            optimizer.set_lr_factor(index, factor)
            optimizer.set_weight_decay(index, weight_decay)
            self._apply_settings(optimizer, index, *settings)
        self._applied, self._applied_members = wanted, _core.snapshot(members)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes a local step and a round of gossip, and returns the closure's loss, if any.

        Collective, but it waits only for this worker's peers unless the model has changed. The
        details are left in `last_step`. Raises InputError if parameters were frozen, unfrozen,
        added or moved on this rank but not on all.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad(), self._active.on_stream():
            unscaled = unscale(self)
            self._before_step(unscaled.found_inf)
            self._apply_groups()
            self._finish_step(self._active.step(*unscaled))
        return loss

    def _join(self) -> _core.StepResult:
        self._apply_groups()  # Under allreduce a rank that has joined takes the others' steps.
        return super()._join()

    def state_dict(self) -> dict[str, Any]:
        """Returns this worker's optimizer state in PyTorch's format. Not collective.

        It lacks the gossip state, which only `save` stores. Raises InputError if a `group_size`
        shards the momentum.
        """
        self._refuse_sharded_state()
        with self._active.on_stream():
            return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads this worker's optimizer state from PyTorch's format. Not collective.

        If all workers call it, the gossip is reinitialised at the next step. Raises InputError for
        another optimizer's state, or if a `group_size` shards the momentum.
        """
        self._refuse_sharded_state()
        if not self._are_own_groups(state_dict["param_groups"]):
            raise InputError(
                f"this is another optimizer's state, since its groups lack '{self._OWN_KEY}'; "
                "load only the model's weights"
            )
        with self._active.on_stream():
            super().load_state_dict(state_dict)
            self._restore_precision(state_dict)
        self._state_loaded = True

    def _restore_precision(self, state_dict: dict[str, Any]) -> None:
        """PyTorch rounds the state that it loads to the parameter's type, but ours is float32."""
        for group, saved in zip(self.param_groups, state_dict["param_groups"]):
            for parameter, index in zip(group["params"], saved["params"]):
                if parameter.dtype == torch.float32:
                    continue
                for key, value in state_dict["state"].get(index, {}).items():
                    if key != "step" and isinstance(value, Tensor):
                        self.state[parameter][key] = value.to(parameter.device)

    def _are_own_groups(self, groups: Any) -> bool:
        return isinstance(groups, list) and all(self._OWN_KEY in group for group in groups)

    def _refuse_sharded_state(self) -> None:
        if shards_state(self._options):
            raise InputError("a group shards the momentum among its ranks; use save() and load()")

    def _local_state(self) -> Any:
        """Returns the groups, with each parameter replaced by the state that the engine lacks."""

        def state_of(parameter: Tensor) -> State | None:
            views = self._views.get(parameter, {})
            state = self.state.get(parameter, {})
            own = {k: v for k, v in state.items() if v is not None and v is not views.get(k)}
            copies = {key: torch.as_tensor(value).clone() for key, value in own.items()}
            return to_stored(parameter, copies) or None

        return [{**g, "params": list(map(state_of, g["params"]))} for g in self.param_groups]

    def _restore_local_state(self, state: Any) -> bool:
        if not self._are_own_groups(state):
            return False
        for group, saved in zip(self.param_groups, state):
            for parameter, own in zip(group["params"], saved.pop("params", ())):
                if own is not None:
                    self.state[parameter].update(
                        {
                            k: v if k == "step" else v.to(parameter.device)
                            for k, v in from_stored(parameter, own).items()
                        }
                    )
                elif parameter not in self._views:
                    self.state.pop(parameter, None)
            group.update(saved)
        return True

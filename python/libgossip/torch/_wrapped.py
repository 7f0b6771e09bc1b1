from __future__ import annotations

import weakref
from typing import Any, Callable

import torch
from torch import Tensor

from .. import _core
from .._core import InputError
from .._gossiper import make_options
from ._amp import can_skip_on_device, has_overflowed, passing_found_inf, unscale
from ._base import TorchGossiper
from ._engine import Engine
from ._model import Buffers
from ._shards import Shards, from_stored, to_stored
from ._tensors import local


class Wrapped(TorchGossiper):
    """Runs another optimizer's step, and then a round of gossip. Make one with `wrap`.

    It shares `param_groups` and `state` with that optimizer, which is the attribute `optimizer`.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        *,
        buffers: Buffers = (),
        world: _core.Communicator | None = None,
        **options: Any,
    ) -> None:
        if isinstance(optimizer, TorchGossiper) or not isinstance(optimizer, torch.optim.Optimizer):
            raise InputError("wrap takes a torch.optim.Optimizer that does not gossip yet")
        torch.optim.Optimizer.__init__(self, [{"params": []}], optimizer.defaults)
        self.optimizer = optimizer
        self._share_state()
        self._skipped = 0
        kind, native_options = self._configure(make_options(options, _core.local_step_options))
        self._start(kind, world, buffers, native_options)

        # Loading replaces the groups and the state. The reference is weak, to avoid a cycle.
        follow = weakref.WeakMethod(self._follow_load)
        optimizer.register_load_state_dict_post_hook(
            lambda _: method() if (method := follow()) else None, prepend=True
        )

    def _configure(
        self, options: _core.Options
    ) -> tuple[type[_core.Optimizer | _core.Mixer], _core.Options]:
        self._skips_non_finite = options.skip_non_finite
        return _core.Mixer, options

    def _find_shards(self) -> Shards | None:
        shards = super()._find_shards()
        if self._kind is _core.Mixer:
            # This class skips, since a mixer sees no gradient.
            self._options.skip_non_finite = False
        return shards

    def _share_state(self) -> None:
        self.param_groups, self.state = self.optimizer.param_groups, self.optimizer.state

    def _follow_load(self) -> None:
        self._share_state()
        self._state_loaded = True

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes the wrapped optimizer's step and a round of gossip, and returns that step's loss.

        Collective, but it waits only for this worker's peers unless the model has changed. The
        details are left in `last_step`. Raises InputError if parameters were frozen, unfrozen,
        added or moved on this rank but not on all.
        """
        with self._active.on_stream():
            found_inf = self._unscale()
            self._before_step(found_inf)
        if self._world.size < self._options.min_workers:
            self._mix()  # This raises TooFewWorkers before the wrapped optimizer changes anything.

        # The wrapped optimizer and the closure run on the caller's stream, as they would alone.
        is_finite = True
        if found_inf is not None and (
            self._skips_non_finite or not can_skip_on_device(self.optimizer)
        ):
            is_finite, found_inf = not has_overflowed(found_inf), None
        loss = None
        if closure and self._skips_non_finite:
            loss, closure = _evaluated(closure)
        skips = is_finite and self._skips_non_finite and not self._has_finite_gradients()
        if is_finite and not skips:
            with passing_found_inf(self.optimizer, found_inf):
                loss = self.optimizer.step(closure) if closure else self.optimizer.step()

        result = self._mix()
        if skips:
            self._report_skip(result)
        self._finish_step(result)
        return loss

    def _finish_step(self, result: _core.StepResult) -> None:
        self._active.take_writes()  # The wrapped optimizer's writes are no edits.
        super()._finish_step(result)

    def _unscale(self) -> Tensor | None:
        found_inf, fp16_factor = unscale(self)
        if fp16_factor is not None:
            raise InputError(
                "float16 gradients would underflow if they were unscaled for the wrapped "
                "optimizer; use libgossip.torch.AdamW or SGD, or keep the weights in float32"
            )
        return found_inf

    def _mix(self) -> _core.StepResult:
        mixer = self._engine()
        assert isinstance(mixer, _core.Mixer)
        with self._active.on_stream():
            return mixer.mix()

    def _has_finite_gradients(self) -> bool:
        gradients = [p.grad for p in self._active.tensors.values() if p.grad is not None]
        finite = [(g.coalesce().values() if g.is_sparse else g).isfinite().all() for g in gradients]
        return not finite or bool(torch.stack(finite).all())

    def _report_skip(self, result: _core.StepResult) -> None:
        result.non_finite = True
        self._skipped += 1
        # Warn at the 1st, 2nd and 4th skip, and so on.
        if self._skipped & (self._skipped - 1) == 0:
            result.warnings += [
                f"the gradient of rank {self._world.rank} holds a NaN or an infinity in step "
                f"{result.step}, and is skipped"
            ]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the wrapped optimizer's gradients. Not collective."""
        self.optimizer.zero_grad(set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """Returns the wrapped optimizer's state. Not collective.

        It lacks the gossip state, which only `save` stores.
        """
        for before in self._optimizer_state_dict_pre_hooks.values():
            before(self)
        state_dict = self.optimizer.state_dict()
        for after in self._optimizer_state_dict_post_hooks.values():
            state_dict = after(self, state_dict) or state_dict
        return state_dict

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads the wrapped optimizer's state. Not collective.

        If all workers call it, the gossip is reinitialised at the next step.
        """
        state_dict = state_dict.copy()
        for before in self._optimizer_load_state_dict_pre_hooks.values():
            state_dict = before(self, state_dict) or state_dict
        self.optimizer.load_state_dict(state_dict)
        self._follow_load()
        for after in self._optimizer_load_state_dict_post_hooks.values():
            after(self)

    def _kind_of_state(self) -> str:
        return type(self.optimizer).__name__

    def _local_state(self) -> Any:
        return self._convert_shards(self.state_dict(), to_stored)

    def _restore_local_state(self, state: Any) -> bool:
        if isinstance(state, dict):
            self.load_state_dict(self._convert_shards(state, from_stored))
        return isinstance(state, dict)

    def _convert_shards(self, state_dict: dict[str, Any], convert: Callable[..., Any]) -> Any:
        if not self._shards:
            return state_dict
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        states = {i: convert(parameters[i], state) for i, state in state_dict["state"].items()}
        return {**state_dict, "state": states}


def _evaluated(closure: Callable[[], Any]) -> tuple[Any, Callable[[], Any]]:
    """Calls the closure. Returns the loss, and a closure whose first call only repeats that."""
    with torch.enable_grad():
        waiting = [closure()]
    return waiting[0], lambda: waiting.pop() if waiting else closure()


class GradientAveraging(Wrapped):
    """Averages the gradients before the other optimizer's step, as DistributedDataParallel does.

    The engine is all-reduce SGD whose learning rate and momentum are 0. Its step leaves the weights
    alone, and the mean gradient in its momentum buffer.
    """

    _UNWRITTEN = torch.finfo(torch.float32).max

    def _configure(
        self, options: _core.Options
    ) -> tuple[type[_core.Optimizer | _core.Mixer], _core.Options]:
        parts = (options.local_steps, options.outer_optimizer, options.slowmo, options.group_size)
        if options.algorithm not in ("auto", "allreduce") or parts != (1, "none", "none", 1):
            raise InputError(
                "average_gradients is a plain all-reduce in every step; leave out algorithm, "
                "local_steps, outer_optimizer, slowmo and group_size"
            )
        if options.on_failure == "continue":
            raise InputError(
                "after a failure the workers would have applied different averaged gradients; "
                'drop average_gradients, or use libgossip.torch.AdamW(algorithm="allreduce")'
            )
        options.algorithm, options.lr = "allreduce", 0
        options.momentum = 0.5  # Any value above 0 allocates the buffer.
        self._steps_taken = 0
        return _core.Optimizer, options

    def _adopt(self, engine: Engine, keep_own: bool = True) -> None:
        with torch.inference_mode(False):
            self._means = engine.momentum()
        engine.optimizer.set_lr(0)
        for index in range(len(self._means)):
            engine.optimizer.set_momentum(index, 0)
        super()._adopt(engine, keep_own)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Collective. All-reduces the gradients, and then takes the wrapped optimizer's step."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad(), self._active.on_stream():
            found_inf = self._unscale()
            self._before_step(found_inf)
            # The engine does not write the mean of a tensor that has no gradient on any rank.
            firsts = [local(mean).as_strided((), ()) for mean in self._means.values()]
            for first in firsts:
                first.fill_(self._UNWRITTEN)
            result = self._active.step(found_inf)
            written = (torch.stack(firsts) != self._UNWRITTEN).tolist()
        # These copies are the caller's to use and free, so they are made on the caller's stream.
        for (parameter, mean), is_written in zip(self._means.items(), written):
            parameter.grad = mean.detach().to(parameter.dtype, copy=True) if is_written else None
        self.optimizer.step()
        self._steps_taken += 1
        self._finish_step(result)
        return loss

    def join(self) -> _core.StepResult:
        """Collective. Afterwards all ranks have the model and state of the one with most steps."""
        result = super().join()
        steps = self._world.all_gather(self._steps_taken)
        self._steps_taken = 0
        if min(steps) < max(steps):
            self.broadcast_parameters(steps.index(max(steps)))
            self.broadcast_state(steps.index(max(steps)))
        return result


def wrap(
    optimizer: torch.optim.Optimizer,
    *,
    buffers: Buffers = (),
    world: _core.Communicator | None = None,
    average_gradients: bool = False,
    **options: Any,
) -> Wrapped:
    """Collective. Adds gossip to any PyTorch optimizer. The keywords are those of `SGD`.

    Every algorithm, `allreduce` included, then mixes the parameters after the optimizer's step.
    With `average_gradients` the gradients are all-reduced before that step instead, which equals
    DDP. Raises InputError as `SGD` does, and if the optimizer already gossips.
    """
    kind = GradientAveraging if average_gradients else Wrapped
    return kind(optimizer, buffers=buffers, world=world, **options)

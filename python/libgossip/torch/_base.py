"""What the fused optimizer and the wrapper share."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Callable, Generic, NoReturn, TypeVar

import torch
from torch import Tensor

from .. import _core
from .._gossiper import Gossiper
from .._world import or_default
from ._tensors import view_of

Engine = TypeVar("Engine", _core.Optimizer, _core.Mixer)
LOCAL_STATE = "libgossip.torch"


class TorchGossiper(Gossiper, torch.optim.Optimizer, Generic[Engine]):
    """The engine is made at the first step, so that weights may still be loaded after the optimizer
    is made. It is made anew when parameters are added, thawed or moved, or a state is loaded.
    """

    # So GradScaler calls step() even after an overflow, and this rank's peers are not left waiting.
    _step_supports_amp_scaling = True

    def _start(
        self,
        kind: Callable[[_core.Communicator, list[_core.Parameter], _core.Options], Engine],
        world: _core.Communicator | None,
        buffers: Iterable[Tensor],
        options: _core.Options,
    ) -> None:
        self._kind: Callable[..., Engine] = kind
        self._native: Engine | None = None
        self._built_for: object = None
        self._peers: int | None = None
        self._options = options
        self._world = or_default(world)
        self._buffer_tensors = [b for b in buffers if b.dtype == torch.float32 and b.numel() > 0]
        options.check(self._world.size, kind is _core.Mixer)

        self._find_parameters()
        if options.broadcast_parameters:
            everything = [
                p for group in self.param_groups for p in group["params"]
            ] + self._buffer_tensors
            shared = [t for t in everything if t.requires_grad or t.dtype == torch.float32]
            self._world.require_agreement(self._layouts(shared))
            _core.broadcast(
                self._world, [view_of(str(i), t) for i, t in enumerate(shared)], options
            )

    @staticmethod
    def _layouts(tensors: list[Tensor]) -> list[tuple[str, str]]:
        return [
            ("the number of tensors", str(len(tensors))),
            *((f"tensor {i}", f"{list(t.shape)} by {t.stride()}") for i, t in enumerate(tensors)),
        ]

    def _find_parameters(self) -> list[_core.Parameter]:
        """Frozen ones are left out, so that no bits are spent on them."""
        found: dict[Tensor, tuple[str, int]] = {}
        for number, group in enumerate(self.param_groups):
            names = group.get("param_names") or [
                f"{number}.{i}" for i in range(len(group["params"]))
            ]
            for name, parameter in zip(names, group["params"]):
                if parameter.requires_grad and parameter.numel() > 0:
                    found.setdefault(parameter, (name, number))
        if not found:
            raise _core.InputError("no parameter requires a gradient")
        views = [view_of(name, parameter) for parameter, (name, _) in found.items()]
        self._trained = list(found)
        self._group_of = [number for _, number in found.values()]
        self._memory = [parameter.detach() for parameter in found]  # it must outlive the engine
        device = self._trained[0].device
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        self._options.stream = self._stream.cuda_stream if self._stream else 0
        return views

    def _signature(self) -> object:
        """All that the engine takes to be fixed."""
        return [
            (p.data_ptr(), p.numel(), p.stride())
            for group in self.param_groups
            for p in group["params"]
            if p.requires_grad
        ]

    def _engine(self) -> Engine:
        signature = self._signature()
        if self._native is None or signature != self._built_for:
            self._native = None
            self._native = self._build()
            self._built_for = signature
        return self._native

    def _build(self) -> Engine:
        views = self._find_parameters()
        self._world.require_agreement(self._layouts(self._trained))
        # Workers that differ by now, as after loading each its own weights, keep their own.
        checksums = self._world.all_gather(_core.checksum(views, self._options))
        self._options.broadcast_parameters = len(set(checksums)) == 1
        engine = self._kind(self._world, views, self._options)
        if self._peers is not None:
            engine.set_peers(self._peers)
        return engine

    def _buffers(self) -> list[_core.Parameter]:
        return [view_of(f"buffer.{i}", buffer) for i, buffer in enumerate(self._buffer_tensors)]

    def _unscale(self) -> bool:
        """Does what GradScaler leaves to the optimizer. False if the gradients have overflowed."""
        found_inf, scale = getattr(self, "found_inf", None), getattr(self, "grad_scale", None)
        if found_inf is not None and found_inf.item():
            return False
        if scale is not None:
            inverse = scale.double().reciprocal().float()
            for parameter in (p for group in self.param_groups for p in group["params"]):
                if parameter.grad is not None:
                    parameter.grad.mul_(inverse.to(parameter.device))
        return True

    def _advance(self, step: Callable[[], _core.StepResult]) -> None:
        """In the order of the current stream, if that is not the engine's."""
        current = torch.cuda.current_stream(self._stream.device) if self._stream else None
        if self._stream and current and current != self._stream:
            self._stream.wait_stream(current)
            self._count(step())
            current.wait_stream(self._stream)
        else:
            self._count(step())
        torch.autograd.graph.increment_version(self._trained)

    def set_peers(self, peers: int) -> None:
        super().set_peers(peers)
        self._peers = peers

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        with super().averaged():
            own = [buffer.clone() for buffer in self._buffer_tensors]
            _core.average(self._world, self._buffers(), self._options)
            try:
                yield
            finally:
                for buffer, values in zip(self._buffer_tensors, own):
                    buffer.detach().copy_(values)

    def average_parameters(self) -> None:
        super().average_parameters()
        _core.average(self._world, self._buffers(), self._options)

    def _local_state(self) -> Any:
        """What a checkpoint must hold besides the engine's own."""
        raise NotImplementedError

    def _restore_local_state(self, state: Any) -> None:
        raise NotImplementedError

    def save(
        self,
        folder: str | PathLike[str],
        shared: Mapping[str, bytes] | None = None,
        own: Mapping[str, bytes] | None = None,
        keep: int = 2,
    ) -> Path:
        file = io.BytesIO()
        torch.save(self._local_state(), file)
        shared, own = dict(shared or {}), dict(own or {})
        # Rank 0's goes to everybody if the number of workers changes.
        (shared if self._world.rank == 0 else own)[LOCAL_STATE] = file.getvalue()
        return super().save(folder, shared, own, keep)

    def load(self, folder: str | PathLike[str]) -> _core.Restored | None:
        restored = super().load(folder)
        if restored:
            saved = restored.own.get(LOCAL_STATE) or restored.shared.get(LOCAL_STATE)
            self._restore_local_state(
                saved and torch.load(io.BytesIO(saved), "cpu", weights_only=True)
            )
        return restored

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "a gossip optimizer cannot be pickled or copied; use state_dict() or save()"
        )

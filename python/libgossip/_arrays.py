"""Gossip on NumPy arrays, which are changed in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._core import InputError
from ._gossiper import LOCAL_STEP, Gossiper, make_options, warn
from ._world import or_default

Array = NDArray[np.float32]
Arrays = Union[Mapping[str, Array], Sequence[Array]]


def _named(arrays: Arrays) -> dict[str, Array]:
    if isinstance(arrays, np.ndarray):
        raise InputError("give a list or dict of arrays, not one array")
    named = (
        dict(arrays) if isinstance(arrays, Mapping) else {str(i): a for i, a in enumerate(arrays)}
    )
    for name, array in named.items():
        if not (isinstance(array, np.ndarray) and array.dtype == np.float32 and array.flags.carray):
            raise InputError(
                f"parameter '{name}' must be a writable float32 array in C order; "
                "make one with np.array(values, np.float32, order='C')"
            )
    return {name: array.view() for name, array in named.items()}  # which forbids resizing


def _views(arrays: Mapping[str, Array]) -> list[_core.Parameter]:
    return [_core.Parameter(name, a.ctypes.data, a.size, a.shape) for name, a in arrays.items()]


class Optimizer(Gossiper):
    """SGD or Adam, fused with gossip. Making one is collective."""

    def __init__(
        self, parameters: Arrays, world: _core.Communicator | None = None, **options: Any
    ) -> None:
        self._arrays = _named(parameters)
        self._native = _core.Optimizer(
            or_default(world), _views(self._arrays), make_options(options)
        )
        warn(self.choices().warnings)

    @property
    def lr(self) -> float:
        return self._native.lr()

    @lr.setter
    def lr(self, lr: float) -> None:
        self._native.set_lr(lr)

    def _engine(self) -> _core.Optimizer:
        return self._native

    def step(self, gradients: Sequence[ArrayLike | None]) -> _core.StepResult:
        """A parameter whose gradient is None is only mixed."""
        if len(gradients) != len(self._arrays):
            raise InputError(
                f"there are {len(self._arrays)} parameters but {len(gradients)} gradients"
            )
        dense = [None if g is None else np.require(g, np.float32, ["C", "A"]) for g in gradients]
        for (name, array), gradient in zip(self._arrays.items(), dense):
            if gradient is not None and gradient.shape != array.shape:
                raise InputError(
                    f"parameter '{name}' has shape {array.shape} but its gradient {gradient.shape}"
                )
        addresses = [0 if gradient is None else gradient.ctypes.data for gradient in dense]
        return self._report(self._native.step(addresses))

    def broadcast_state(self, root: int = 0) -> None:
        """Collective. Gives every worker the learning rate and the momentum of rank `root`."""
        self._native.broadcast_state(root)

    def set_batch_weight(self, weight: float) -> None:
        """Sets how much this worker's gradients count, for batches of unequal size."""
        self._native.set_batch_weight(weight)

    def rates(self, index: int) -> _core.Rates:
        return self._native.rates(index)

    def set_lr_factor(self, index: int, factor: float) -> None:
        self._native.set_lr_factor(index, factor)

    def set_weight_decay(self, index: int, weight_decay: float) -> None:
        self._native.set_weight_decay(index, weight_decay)

    def set_momentum(self, index: int, momentum: float) -> None:
        self._native.set_momentum(index, momentum)


class Mixer(Gossiper):
    """Gossip without a local step: update the arrays, then call `mix`. Making one is collective."""

    def __init__(
        self, parameters: Arrays, world: _core.Communicator | None = None, **options: Any
    ) -> None:
        self._arrays = _named(parameters)
        self._native = _core.Mixer(
            or_default(world),
            _views(self._arrays),
            make_options(options, (*LOCAL_STEP, "skip_non_finite")),
        )
        warn(self.choices().warnings)

    def _engine(self) -> _core.Mixer:
        return self._native

    def mix(self) -> _core.StepResult:
        return self._report(self._native.mix())

"""Gossip on NumPy arrays, which are changed in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._core import InputError
from ._gossiper import Gossiper, make_options, warn
from ._world import keep_until_worker_ends, or_default

Array = NDArray[np.float32]
Arrays = Union[Mapping[str, Array], Sequence[Array]]
Native = TypeVar("Native", _core.Optimizer, _core.Mixer)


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
    # A view stops NumPy from resizing the array.
    return {name: array.view() for name, array in named.items()}


class _OnArrays(Gossiper, Generic[Native]):
    def __init__(
        self,
        kind: type[Native],
        parameters: Arrays,
        world: _core.Communicator | None,
        options: _core.Options,
    ) -> None:
        self._arrays = _named(parameters)
        views = [
            _core.Parameter(n, a.ctypes.data, a.size, a.shape) for n, a in self._arrays.items()
        ]
        self._native: Native = kind(or_default(world), views, options)
        keep_until_worker_ends(self._native)
        warn(self.resolved_options().warnings)

    def _engine(self) -> Native:
        return self._native


class Optimizer(_OnArrays[_core.Optimizer]):
    """SGD or Adam on NumPy arrays, fused with gossip between the workers.

    `parameters` is a list or dict of writable float32 arrays in C order, which steps change in
    place. `world` defaults to the communicator of the last `init`. `options` are the members of
    `gossip::Options`, such as `lr=0.1` or `compressor="int4"`.

    Construction is collective. It raises InputError if an array or an option cannot be used, or if
    the workers disagree on them. The setters raise InputError for a value that is out of range.
    """

    def __init__(
        self, parameters: Arrays, world: _core.Communicator | None = None, **options: Any
    ) -> None:
        super().__init__(_core.Optimizer, parameters, world, make_options(options))

    @property
    def lr(self) -> float:
        """The learning rate. Reading or setting it is not collective."""
        return self._native.lr()

    @lr.setter
    def lr(self, lr: float) -> None:
        self._native.set_lr(lr)

    def step(self, gradients: Sequence[ArrayLike | None]) -> _core.StepResult:
        """Takes a local step and a round of gossip. Collective, but it waits only for its peers.

        `gradients` has one entry per parameter, and a parameter whose entry is None is only mixed.
        Raises InputError if their number or a shape is wrong.
        """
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
        return self._report(self._native.step(_core.Gradients(addresses)))

    def broadcast_state(self, root: int = 0) -> None:
        """Collective. Gives every worker the learning rate and the momentum of rank `root`."""
        self._native.broadcast_state(root)

    def set_batch_weight(self, weight: float) -> None:
        """Scales this worker's gradients from the next step on. Not collective.

        With unequal batches, pass this batch's size divided by the workers' mean batch size.
        """
        self._native.set_batch_weight(weight)

    def parameter_options(self, index: int) -> _core.ParameterOptions:
        """Returns the hyperparameters of the parameter at `index`. Not collective."""
        return self._native.parameter_options(index)

    def set_lr_factor(self, index: int, factor: float) -> None:
        """Sets the factor on one parameter's learning rate. Not collective."""
        self._native.set_lr_factor(index, factor)

    def set_weight_decay(self, index: int, weight_decay: float) -> None:
        """Sets one parameter's weight decay. Not collective."""
        self._native.set_weight_decay(index, weight_decay)

    def set_momentum(self, index: int, momentum: float) -> None:
        """Sets one parameter's momentum. Not collective.

        Raises InputError if the optimizer was made with a momentum of 0, or with `quasi_global`.
        """
        self._native.set_momentum(index, momentum)

    # An earlier name.
    rates = parameter_options


class Mixer(_OnArrays[_core.Mixer]):
    """Gossip without a local step: update the arrays yourself, then call `mix`.

    The arguments are those of `Optimizer`, without the options of the local step. To average values
    that differ, pass `broadcast_parameters=False`. Construction is collective.
    """

    def __init__(
        self, parameters: Arrays, world: _core.Communicator | None = None, **options: Any
    ) -> None:
        native_options = make_options(options, (*_core.local_step_options, "skip_non_finite"))
        super().__init__(_core.Mixer, parameters, world, native_options)

    def mix(self) -> _core.StepResult:
        """Takes a round of gossip. Collective, but it waits only for this worker's peers."""
        return self._report(self._native.mix())

"""Collectives on NumPy arrays, whose results are bitwise identical on all ranks and transports."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._core import Communicator, InputError
from ._messages import as_array, describe
from ._world import or_default

Op = Literal["mean", "sum", "min", "max"]


def reduction_for(op: Op) -> _core.Reduction:
    """A mean is a sum, which the caller then divides."""
    if op not in ("mean", "sum", "min", "max"):
        raise InputError(f"the operation must be 'mean', 'sum', 'min' or 'max', not {op!r}")
    return _core.Reduction["sum" if op == "mean" else op]


def all_reduce(
    values: ArrayLike, op: Op = "mean", *, world: Communicator | None = None
) -> NDArray[Any]:
    """Collective. Returns the elementwise "mean", "sum", "min" or "max" over the ranks.

    float16 is added in float32. A sum of integers is int64, and their mean is float64. Raises
    InputError on all ranks if their shapes, types or operations differ.
    """
    world = or_default(world)
    array = _agreed(world, f"all_reduce({op!r})", values)
    reduction = reduction_for(op)
    is_float = array.dtype.kind == "f"
    if not np.can_cast(array.dtype, np.float64 if is_float else np.int64):
        raise InputError(f"all_reduce cannot take {array.dtype}; use float64 or int64")
    result = array.astype(np.promote_types(array.dtype, "f4" if is_float else "i8"), order="C")
    _core.all_reduce(world, result.reshape(-1), reduction)
    if op == "mean":
        result = np.asarray(result / world.size)
    elif is_float and op != "sum":
        result[all_reduce(np.isnan(array), "max", world=world)] = np.nan  # A comparison drops it.
    return result.astype(array.dtype) if is_float or op in ("min", "max") else result


def all_gather(values: ArrayLike, *, world: Communicator | None = None) -> NDArray[Any]:
    """Collective. Returns the ranks' arrays, stacked along a new first dimension.

    Raises InputError on all ranks if their shapes or types differ.
    """
    world = or_default(world)
    array = _agreed(world, "all_gather", values)
    gathered = _core.all_gather(world, _bytes_of(array))
    return gathered.view(array.dtype).reshape(world.size, *array.shape)


def broadcast(
    values: ArrayLike, root: int = 0, *, world: Communicator | None = None
) -> NDArray[Any]:
    """Collective. Returns a copy of the array of rank `root`.

    Raises InputError on all ranks if their shapes, types or roots differ.
    """
    world = or_default(world)
    array = _agreed(world, f"broadcast(root={root})", values)
    data = _bytes_of(array)
    _core.broadcast(world, data, root)
    return data.view(array.dtype).reshape(array.shape)


def _agreed(world: Communicator, call: str, values: ArrayLike) -> NDArray[Any]:
    array = as_array(values)
    world.require_agreement([("the call", call), ("the array's type and shape", describe(array))])
    return array


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Returns a writable copy."""
    return array.flatten().view(np.uint8)

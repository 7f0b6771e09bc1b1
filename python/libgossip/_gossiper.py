"""What the optimizers and mixers of NumPy and PyTorch have in common."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from . import _core
from ._core import InputError

LOCAL_STEP = (
    "local_optimizer",
    "lr",
    "momentum",
    "nesterov",
    "quasi_global",
    "weight_decay",
    "clip_norm",
)


def make_options(given: Mapping[str, Any], without: Collection[str] = ()) -> _core.Options:
    """From keywords named as the members of `gossip::Options`."""
    options = _core.Options()
    known = [
        name
        for name in dir(options)
        if name[0] != "_" and name not in ("check", "stream", *without)
    ]
    for name, value in given.items():
        if name not in known:
            hint = "".join(
                f"did you mean '{near}'? " for near in difflib.get_close_matches(name, known, 1)
            )
            raise InputError(
                f"'{name}' is not an option here; {hint}the options are {', '.join(known)}"
            )
        try:
            setattr(options, name, 0 if (name, value) == ("group_size", "node") else value)
        except TypeError:
            raise InputError(
                f"option '{name}' cannot be {value!r}; by default it is {getattr(options, name)!r}"
            ) from None
    return options


class Gossiper:
    """Every method but `raise_flags` is collective: all workers must call it, in the same order."""

    bits_sent = 0
    """By this worker, over all steps."""
    last_step: _core.StepResult | None = None

    def _engine(self) -> _core.Optimizer | _core.Mixer:
        raise NotImplementedError

    def _buffers(self) -> list[_core.Parameter]:
        return []

    def _count(self, result: _core.StepResult) -> _core.StepResult:
        self.bits_sent += result.bits_sent
        self.last_step = result
        return result

    def join(self) -> _core.StepResult:
        """For a worker that is out of batches: it goes on mixing until all have joined."""
        return self._count(self._engine().join())

    def raise_flags(self, flags: int) -> None:
        """Some steps later every worker finds them in `last_step.flags`, in the same step."""
        self._engine().raise_flags(flags)

    def set_peers(self, peers: int) -> None:
        self._engine().set_peers(peers)

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Lends the average model for a `with` block. No later bit changes."""
        with contextlib.closing(self._engine().lend_average()):
            yield

    def average_parameters(self) -> None:
        """Gives every worker the average model to keep."""
        self._engine().average_parameters()

    def consensus_distance(self) -> float:
        return self._engine().consensus_distance()

    def describe(self) -> str:
        return self._engine().describe()

    def save(
        self,
        folder: str | PathLike[str],
        shared: Mapping[str, bytes] | None = None,
        own: Mapping[str, bytes] | None = None,
        keep: int = 2,
    ) -> Path:
        """Adds a checkpoint of everything, with rank 0's `shared` and each worker's `own`."""
        return self._engine().save(folder, shared or {}, own or {}, self._buffers(), keep)

    def load(self, folder: str | PathLike[str]) -> _core.Restored | None:
        """Goes on from the newest whole checkpoint in the folder, if it has any."""
        return self._engine().load(folder, self._buffers())

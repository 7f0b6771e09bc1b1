"""What the optimizers and mixers of NumPy and PyTorch have in common."""

from __future__ import annotations

import contextlib
import difflib
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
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


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(f"libgossip: {message}", stacklevel=2)


class Gossiper:
    """All workers must call the same methods in the same order, except `raise_flags`, `choices`
    and `describe`, which do not communicate.
    """

    bits_sent = 0
    """By this worker, over all steps."""
    last_step: _core.StepResult | None = None

    def _engine(self) -> _core.Optimizer | _core.Mixer:
        raise NotImplementedError

    def _report(self, result: _core.StepResult) -> _core.StepResult:
        self.bits_sent += result.bits_sent
        self.last_step = result
        warn(result.warnings)
        return result

    def join(self) -> _core.StepResult:
        """For a worker that is out of batches: it keeps mixing until all have joined."""
        return self._report(self._engine().join())

    def raise_flags(self, flags: int) -> None:
        """Some steps later every worker finds them in `last_step.flags`, in the same step."""
        self._engine().raise_flags(flags)

    def set_peers(self, peers: int) -> None:
        known = self.choices().warnings
        self._engine().set_peers(peers)
        warn(message for message in self.choices().warnings if message not in known)

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Swaps in the average model for a `with` block. This changes no later result."""
        with contextlib.closing(self._engine().lend_average()):
            yield

    def average_parameters(self) -> None:
        """Gives every worker the average model to keep."""
        self._engine().average_parameters()

    def broadcast_parameters(self, root: int = 0) -> None:
        """Gives every worker the model of rank `root`."""
        self._engine().broadcast_parameters(root)

    def reset_state(self) -> None:
        """Reinitialises the algorithm's history from the weights, and keeps the momentum."""
        self._engine().reset_state()

    def consensus_distance(self) -> float:
        return self._engine().consensus_distance()

    def choices(self) -> _core.Choices:
        return self._engine().choices()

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
        return self._engine().save(folder, shared or {}, own or {}, [], keep)

    def load(self, folder: str | PathLike[str]) -> _core.Restored | None:
        """Resumes from the newest intact checkpoint in the folder, if it has any."""
        restored = self._engine().load(folder, [])
        if restored:
            warn(restored.warnings)
        return restored

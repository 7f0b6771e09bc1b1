"""What a checkpoint holds of a PyTorch model, besides the tensors that the engine trains."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from os import PathLike

from torch import Tensor

from .. import _core
from ._collectives import propagate_errors
from ._model import Model
from ._pickles import refuse, unsafe_types
from ._tensors import is_viewable_float32, view_of

# The names of this package's entries in `TrainerState`.
LOCAL_STATE = "libgossip.torch"
CONTENTS = "libgossip.torch.contents"
EXTRAS = "libgossip.torch.extras"


@dataclass
class Contents:
    """Records where each tensor is stored, so that a model can resume whatever is frozen now."""

    optimizer: str
    trained: list[str]
    floats: list[str]
    """Untrained float32 tensors. The engine stores them, and their mean in the average model."""
    others: dict[str, list[int]]
    """The shapes of the remaining tensors, which are stored in `EXTRAS`."""

    @staticmethod
    def of(model: Model, trained: Collection[str], optimizer: str) -> Contents:
        rest = {name: tensor for name, tensor in model.tensors().items() if name not in trained}
        return Contents(
            optimizer,
            list(trained),
            [name for name, tensor in rest.items() if is_viewable_float32(tensor)],
            {
                name: list(tensor.shape)
                for name, tensor in rest.items()
                if not is_viewable_float32(tensor)
            },
        )

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()


@dataclass
class Targets:
    """The model's tensors that a checkpoint is loaded into."""

    trained: dict[str, Tensor]
    floats: list[_core.Parameter]
    others: dict[str, Tensor]

    @staticmethod
    def of(model: Model, contents: Contents | None) -> Targets:
        """`contents` is None for a checkpoint of release 0.1."""
        if contents is None:
            trained = {name: p for name, p in model.parameters().items() if p.requires_grad}
            buffers = model.buffers_of_release_0_1()
            return Targets(trained, [view_of(*named) for named in buffers.items()], {})

        required = {**model.parameters(), **model.buffers()}
        tensors = {**model.module_parameters(), **required}
        saved = {*contents.trained, *contents.floats, *contents.others}
        problems = [f"it has '{name}', which this one lacks" for name in saved - tensors.keys()]
        problems += [f"it lacks '{name}'" for name in required.keys() - saved]
        problems += [
            f"its '{name}' has shape {shape}, not {list(tensors[name].shape)}"
            for name, shape in contents.others.items()
            if name in tensors and list(tensors[name].shape) != shape
        ]
        if problems:
            raise _core.InputError(
                f"the checkpoint belongs to another model: {min(problems)}; give the optimizer "
                "the same parameters and buffers as when it was saved, or use another folder"
            )
        return Targets(
            {name: tensors[name] for name in contents.trained},
            [view_of(name, tensors[name]) for name in contents.floats],
            {name: tensors[name] for name in contents.others},
        )


def _read_contents(folder: str | PathLike[str]) -> list[Contents | None]:
    found: list[Contents | None] = []
    checkpoints = _core.list_checkpoints(folder)
    for checkpoint in checkpoints:
        try:
            text = _core.read_shared(checkpoint, CONTENTS)
            contents = Contents(**json.loads(text)) if text else None
            state = None if found else _core.read_shared(checkpoint, LOCAL_STATE)
            refused = unsafe_types(state) if state else []
        except Exception:  # Damage shows in many ways. The engine reports it.
            continue
        refuse(refused)  # Raise now, while the model is still unchanged.
        if contents not in found:
            found.append(contents)
    return [None] if checkpoints and not found else found


def contents_in(world: _core.Communicator, folder: str | PathLike[str]) -> list[Contents | None]:
    """Collective. Returns the distinct contents of the folder's checkpoints, newest first."""

    def read_on_rank_0() -> str:
        found = propagate_errors(world, lambda: _read_contents(folder) if world.rank == 0 else [])
        return world.broadcast(json.dumps([each and asdict(each) for each in found]))

    text = world.retry_on_failure(read_on_rank_0)
    return [each and Contents(**each) for each in json.loads(text)]

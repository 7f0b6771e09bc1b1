"""Gossip in place of DDP, for Hugging Face's `accelerate`."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from accelerate.optimizer import AcceleratedOptimizer

from .._core import InputError
from .._world import init, is_mpi_job
from ..torch._base import TorchGossiper
from . import _shared

__all__ = ["GossipAccelerator"]

SUBFOLDER = "gossip"


class _PreparedOptimizer(AcceleratedOptimizer):
    def state_dict(self) -> dict[str, Any]:
        return _shared.portable_state(self.optimizer)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        _shared.load_portable_state(self.optimizer, state_dict)


class GossipAccelerator(Accelerator):
    """An `Accelerator` that leaves the communication to a `libgossip.torch` optimizer.

    `prepare` adds no DDP, and raises InputError for an optimizer that does not gossip. `save_state`
    and `load_state` are collective, and resume bitwise identically.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if is_mpi_job():
            init()  # It sets the variables from which accelerate learns the ranks.
        super().__init__(*args, **kwargs)

    @property
    def gossip_optimizers(self) -> list[TorchGossiper]:
        """The prepared optimizers, without accelerate's wrapper."""
        return [prepared.optimizer for prepared in self._optimizers]

    def averaged(self) -> AbstractContextManager[None]:
        """Collective. Swaps in the average model for a `with` block, to evaluate or export it."""
        return _shared.averaged(self._required_optimizers())

    def average_parameters(self) -> None:
        """Collective. Gives every rank the average model, as is usual at the end of training."""
        for optimizer in self._required_optimizers():
            optimizer.average_parameters()

    def _required_optimizers(self) -> list[TorchGossiper]:
        if not self._optimizers:
            raise InputError("no optimizer gossips; pass a libgossip.torch optimizer to prepare()")
        return self.gossip_optimizers

    def prepare(self, *args: Any, **kwargs: Any) -> Any:
        sharding = (DistributedType.FSDP, DistributedType.DEEPSPEED, DistributedType.MEGATRON_LM)
        if self.distributed_type in sharding:
            raise InputError(
                f"{self.distributed_type.value} would synchronise the gradients of all ranks; turn "
                "it off, or call fully_shard in your own training loop"
            )
        prepared = super().prepare(*args, **kwargs)  # type: ignore[no-untyped-call]
        if any(isinstance(each, (torch.nn.Module, torch.optim.Optimizer)) for each in args):
            for model in self._models:
                _shared.equalise_rest(self.gossip_optimizers, model)
        return prepared

    def prepare_model(
        self,
        model: torch.nn.Module,
        device_placement: bool | None = None,
        evaluation_mode: bool = False,
    ) -> Any:
        # This mode omits only the DDP wrapper, and keeps autocast and compilation.
        return super().prepare_model(model, device_placement, evaluation_mode=True)

    def prepare_optimizer(self, optimizer: Any, device_placement: bool | None = None) -> Any:
        if not isinstance(optimizer, _PreparedOptimizer):
            _shared.require_gossip(optimizer, self.process_index, self.num_processes)
            # The optimizer's state follows its parameters by itself.
            optimizer = _PreparedOptimizer(optimizer, device_placement=False, scaler=self.scaler)
        if optimizer not in self._optimizers:
            self._optimizers.append(optimizer)
        return optimizer

    def backward(self, loss: torch.Tensor, **kwargs: Any) -> None:
        self._required_optimizers()
        super().backward(loss, **kwargs)  # type: ignore[no-untyped-call]

    def save_state(self, *args: Any, **kwargs: Any) -> Path:
        """Collective. accelerate's own files get the average model, and a subfolder the rest."""
        with _shared.averaged(self.gossip_optimizers):
            folder = Path(super().save_state(*args, **kwargs))
            saved_model = _shared.fingerprint(self.gossip_optimizers)
        self._save_gossip_state(folder, saved_model)
        return folder

    def load_state(self, *args: Any, **kwargs: Any) -> None:
        """Collective. It warns if the checkpoint has no gossip state, as one from DDP has not."""
        chosen: list[str] = []
        with self.register_load_state_pre_hook(lambda _, folder: chosen.append(folder)):
            super().load_state(*args, **kwargs)
        self._load_gossip_state(Path(chosen[0]))

    def _save_gossip_state(self, folder: Path, saved_model: int) -> None:
        _shared.save(self.gossip_optimizers, folder / SUBFOLDER, saved_model, self.scaler, keep=1)

    def _load_gossip_state(self, folder: Path) -> None:
        folders = _shared.folders_in(folder / SUBFOLDER, len(self._optimizers))
        _shared.load(self.gossip_optimizers, folders, self.scaler)

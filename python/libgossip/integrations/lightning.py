"""Gossip in place of DDP, for Lightning."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Union, cast

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.core.optimizer import LightningOptimizer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor
from torch.optim import Optimizer

from .._core import InputError
from .._gossiper import warn
from .._world import init, is_mpi_job
from ..torch._base import TorchGossiper
from ..torch._tensors import is_plain
from . import _shared

__all__ = ["GossipStrategy"]

FilePath = Union[str, Path]
KEY = "libgossip"
"""Under this key, a checkpoint file names the gossip checkpoints that belong to it."""


def _gossip_folder(checkpoint: FilePath) -> Path:
    if "://" in str(checkpoint):
        raise InputError(
            f"the gossip state cannot be stored beside '{checkpoint}'; use a folder that all ranks "
            "share, or save only the weights"
        )
    return Path(f"{Path(checkpoint).resolve()}.gossip")  # last.ckpt may be a link.


class _FirstCallback(Callback):
    """Lightning calls a strategy's hooks last, but the other hooks must find the average model."""

    def __init__(self, strategy: GossipStrategy) -> None:
        self._strategy = strategy

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == TrainerFn.FITTING:
            self._strategy._swap_in_average()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        for optimizer in self._strategy.gossip_optimizers:
            optimizer.average_parameters()


class GossipStrategy(DDPStrategy):
    """A `DDPStrategy` that leaves the communication to a `libgossip.torch` optimizer.

    `configure_optimizers` must return such optimizers. Validation and checkpoint files use the
    average model, and `fit` leaves it on every rank. The folder `FILE.gossip` beside each
    checkpoint holds the ranks' own state, from which a resume is bitwise identical.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if is_mpi_job():
            init()  # Without the variables that it sets, each rank would start a job of its own.
        super().__init__(*args, **kwargs)
        self._average: contextlib.ExitStack | None = None
        self._loaded_path: FilePath = ""

    @property
    def gossip_optimizers(self) -> list[TorchGossiper]:
        """The optimizers of the latest `fit`, for example to read their `bits_sent`."""
        return cast(list[TorchGossiper], self.optimizers)

    @property
    def _scaler(self) -> Any:
        return getattr(self.precision_plugin, "scaler", None)

    def configure_ddp(self) -> None:
        """Leaves the model unwrapped."""

    def setup_optimizers(self, trainer: Trainer) -> None:
        super().setup_optimizers(trainer)
        for optimizer in self.optimizers:
            _shared.require_gossip(optimizer, self.global_rank, self.world_size)
        _shared.equalise_rest(self.gossip_optimizers, trainer.lightning_module)
        callbacks = cast(Any, trainer).callbacks
        callbacks[:] = [
            _FirstCallback(self),
            *(c for c in callbacks if type(c) is not _FirstCallback),
        ]

    def _swap_in_average(self) -> None:
        if self._average is None:
            self._average = contextlib.ExitStack()
            self._average.enter_context(_shared.averaged(self.gossip_optimizers))
            self._validated_model = _shared.fingerprint(self.gossip_optimizers)

    def _swap_out_average(self) -> None:
        if self._average is not None:
            self._average.close()
            self._average = None

    def on_validation_end(self) -> None:
        if self._average and self._validated_model != _shared.fingerprint(self.gossip_optimizers):
            warn(
                [
                    "weights that were changed during a validation are discarded, because the "
                    "model then holds the ranks' average; change them in a training hook"
                ]
            )
        self._swap_out_average()

    def on_exception(self, exception: BaseException) -> None:
        self._swap_out_average()
        super().on_exception(exception)

    def on_train_end(self) -> None:
        # A callback such as WeightAveraging may have loaded weights that differ between the ranks.
        own = _shared.fingerprint(self.gossip_optimizers)
        for optimizer in self.gossip_optimizers:
            if len(set(optimizer.world.all_gather(own))) > 1:
                optimizer.average_parameters()

    def lightning_module_state_dict(self) -> dict[str, Any]:
        """Collective. Returns a copy of the average model, on the host."""
        with _shared.averaged([] if self._average else self.gossip_optimizers):
            self._saved_model = _shared.fingerprint(self.gossip_optimizers)
            state = super().lightning_module_state_dict()
            copies: dict[object, Tensor] = {}  # Tied weights are stored once.
            for name, value in state.items():
                if isinstance(value, Tensor) and is_plain(value):
                    key = (value.data_ptr(), value.dtype, value.shape, value.stride())
                    if key not in copies:
                        copies[key] = value.to("cpu", copy=True)
                    state[name] = copies[key]
        return state

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        if isinstance(optimizer, LightningOptimizer):
            optimizer = optimizer.optimizer
        return _shared.portable_state(cast(TorchGossiper, optimizer))

    def save_checkpoint(
        self, checkpoint: dict[str, Any], filepath: FilePath, storage_options: Any = None
    ) -> None:
        if "optimizer_states" in checkpoint:
            folder = _gossip_folder(filepath)
            # ModelCheckpoint saves at a validation's end.
            is_validating = self._average is not None
            self._swap_out_average()
            # The older of the two still belongs to the file that is about to be replaced.
            paths = _shared.save(
                self.gossip_optimizers, folder, self._saved_model, self._scaler, keep=2
            )
            checkpoint[KEY] = [path.name for path in paths]
            if is_validating:
                self._swap_in_average()
        super().save_checkpoint(checkpoint, filepath, storage_options)

    def remove_checkpoint(self, filepath: FilePath) -> None:
        # A link such as last.ckpt has no folder of its own, and must leave its target's alone.
        if self.is_global_zero:
            shutil.rmtree(f"{filepath}.gossip", ignore_errors=True)
        super().remove_checkpoint(filepath)

    def load_checkpoint(
        self, checkpoint_path: FilePath, *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        self._loaded_path = checkpoint_path
        return super().load_checkpoint(checkpoint_path, *args, **kwargs)

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        optimizers = self.gossip_optimizers
        for optimizer, state in zip(optimizers, checkpoint["optimizer_states"]):
            _shared.load_portable_state(optimizer, state)
        folders = _shared.folders_in(_gossip_folder(self._loaded_path), len(optimizers))
        names = checkpoint.get(KEY, ["none"] * len(optimizers))
        _shared.load(optimizers, [f / name for f, name in zip(folders, names)], self._scaler)

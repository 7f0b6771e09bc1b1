"""Gossip in place of DDP, for the `Trainer` of Hugging Face's `transformers`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch
from accelerate.optimizer import AcceleratedOptimizer
from transformers import Trainer, TrainerCallback

from .._core import InputError
from ..torch import AdamW, wrap
from ..torch._base import TorchGossiper
from . import _shared
from .accelerate import GossipAccelerator

__all__ = ["GossipTrainer"]


def _persistent_buffers(model: torch.nn.Module) -> list[torch.Tensor]:
    saved = model.state_dict().keys()
    return [buffer for name, buffer in model.named_buffers() if name in saved]


class _AverageAtEnd(TrainerCallback):
    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The best checkpoint's model, which every rank has then loaded, is an average already.
        if not (args.load_best_model_at_end and state.best_model_checkpoint):
            kwargs["optimizer"].optimizer.average_parameters()


class GossipTrainer(Trainer):
    """A `Trainer` whose optimizer gossips. `gossip_options` are those of `libgossip.torch.AdamW`.

    Evaluations and checkpoints use the average model, a resume is bitwise identical, and `train`
    leaves the average model on every rank. To extend a subclass of `Trainer`, list this class first
    among the bases.
    """

    def __init__(
        self, *args: Any, gossip_options: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.gossip_options = dict(gossip_options or {})
        self._made_optimizer: TorchGossiper | None = None
        # Counting the tokens of all ranks would make them wait for each other in every step.
        self.args.average_tokens_across_devices = False
        # It comes first, so that other callbacks find the final model.
        self.callback_handler.callbacks.insert(0, _AverageAtEnd())

    @property
    def gossip_optimizer(self) -> TorchGossiper:
        """The optimizer, for example to read its `bits_sent`. It exists once training has begun."""
        optimizer = self.optimizer
        is_wrapped = isinstance(optimizer, AcceleratedOptimizer)
        return cast(TorchGossiper, cast(Any, optimizer).optimizer if is_wrapped else optimizer)

    @property
    def _gossip(self) -> GossipAccelerator:
        return cast(GossipAccelerator, self.accelerator)

    def create_accelerator_and_postprocess(self) -> None:
        super().create_accelerator_and_postprocess()
        self.accelerator.__class__ = GossipAccelerator  # Trainer has no way to choose the class.

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        # A scheduler may already refer to an optimizer that the caller has passed.
        is_replaceable = self.optimizer is None
        optimizer = super().create_optimizer(*args, **kwargs)
        if isinstance(self.gossip_optimizer, TorchGossiper):
            if self.gossip_options and self.gossip_optimizer is not self._made_optimizer:
                raise InputError(
                    "gossip_options cannot apply to an optimizer that gossips already; give them "
                    "to that optimizer instead"
                )
            return optimizer
        assert self.model is not None
        # With the frozen weights, each checkpoint of an adapter would hold its whole base model.
        options = {"buffers": _persistent_buffers(self.model), **self.gossip_options}
        is_plain_adamw = type(optimizer) is torch.optim.AdamW and not any(
            group["amsgrad"] or group["maximize"] for group in optimizer.param_groups
        )
        if is_replaceable and is_plain_adamw and not options.get("average_gradients"):
            names = {parameter: name for name, parameter in self.model.named_parameters()}
            groups = [
                {**group, "params": [(names[p], p) for p in group["params"]]}
                for group in optimizer.param_groups
                if group["params"]
            ]
            self.optimizer = AdamW(groups, optimizer.defaults["lr"], **options)
        else:
            self.optimizer = wrap(optimizer, **options)
        self._made_optimizer = self.optimizer
        return self.optimizer

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        with _shared.averaged(self._gossip.gossip_optimizers if self.is_in_train else []):
            return super().evaluation_loop(*args, **kwargs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        # Only a checkpoint is certain to be saved by all ranks together.
        optimizers = self._gossip.gossip_optimizers if self.is_in_train and _internal_call else []
        with _shared.averaged(optimizers):
            super().save_model(output_dir, _internal_call)
            self._saved_model = _shared.fingerprint(optimizers)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        self._gossip._save_gossip_state(Path(output_dir), self._saved_model)

    def _load_scaler(self, checkpoint: str | None) -> None:
        # This is Trainer's last step in loading, so nothing overwrites the ranks' own state later.
        super()._load_scaler(checkpoint)
        if checkpoint is not None:
            self._gossip._load_gossip_state(Path(checkpoint))

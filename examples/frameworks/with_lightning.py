"""Trains a small GPT-2 with Lightning. small_gpt2.py says how to run it."""

import os
import sys
from typing import Any

import libgossip.torch
from libgossip.integrations.lightning import GossipStrategy
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from small_gpt2 import Batch, load_text, make_model
from torch.utils.data import DataLoader


class LanguageModel(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.gpt2 = make_model()

    def training_step(self, batch: Batch) -> Any:
        return self.gpt2(**batch).loss

    def validation_step(self, batch: Batch) -> None:
        self.log("loss", self.gpt2(**batch).loss, sync_dist=True)

    def configure_optimizers(self) -> Any:
        return libgossip.torch.AdamW(self.named_parameters(), 3e-3, buffers=self, compressor="int4")


text, folder, steps = sys.argv[1:]
train, validation = (DataLoader(data, batch_size=8) for data in load_text(text))
trainer = Trainer(
    strategy=GossipStrategy(),
    devices=int(os.environ.get("LOCAL_WORLD_SIZE", 2)),
    max_steps=int(steps),
    callbacks=[ModelCheckpoint(folder, save_last=True)],
    logger=False,
)
model = LanguageModel()
trainer.fit(model, train, validation, ckpt_path="last")
(metrics,) = trainer.validate(model, validation, verbose=False)
trainer.print(f"validation loss {metrics['loss']:.4f}")

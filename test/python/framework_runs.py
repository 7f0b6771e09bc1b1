"""Trains the examples' GPT-2 in each framework, behind one interface."""

import itertools
import logging
from dataclasses import dataclass, field
from pathlib import Path

import libgossip.torch
import torch
import transformers
from libgossip.integrations.accelerate import GossipAccelerator
from libgossip.integrations.lightning import GossipStrategy
from libgossip.integrations.transformers import GossipTrainer
from lightning import pytorch as lightning
from safetensors.torch import load_file
from torch.utils.data import DataLoader
from torch_support import world

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
BATCH_SIZE = 8
LR = 3e-3


@dataclass
class Job:
    """It evaluates and saves every `interval` steps. The learning rate falls linearly to 0."""

    model: torch.nn.Module
    data: tuple
    folder: Path
    steps: int
    interval: int
    options: dict = field(default_factory=dict)
    resume_step: int = 0

    def optimizer_and_schedule(self):
        optimizer = libgossip.torch.AdamW(
            self.model.named_parameters(), LR, buffers=self.model, **self.options
        )
        return optimizer, torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, self.steps)

    def loaders(self):
        return [DataLoader(data, BATCH_SIZE) for data in self.data]


def make_trainer(job, kind=GossipTrainer, **settings):
    arguments = transformers.TrainingArguments(
        job.folder,
        max_steps=job.steps,
        learning_rate=LR,
        weight_decay=0.1,
        per_device_train_batch_size=BATCH_SIZE,
        eval_strategy="steps",
        eval_steps=job.interval,
        save_steps=job.interval,
        use_cpu=job.model.device.type == "cpu",
        disable_tqdm=True,
        report_to=[],
        **settings,
    )
    extras = {"gossip_options": job.options} if kind is GossipTrainer else {}
    return kind(job.model, arguments, None, *job.data, **extras)


# Each of these returns a function that reads the weights in the framework's own file of a step.


def with_trainer(job):
    resumed = job.resume_step and str(job.folder / f"checkpoint-{job.resume_step}")
    make_trainer(job).train(resumed or None)
    return lambda step: load_file(job.folder / f"checkpoint-{step}/model.safetensors")


def with_accelerate(job):
    accelerator = GossipAccelerator(cpu=job.model.device.type == "cpu")
    model, optimizer, schedule, train, validation = accelerator.prepare(
        job.model, *job.optimizer_and_schedule(), *job.loaders()
    )
    schedule.split_batches = True  # Otherwise it takes one step per rank.
    batches = itertools.islice(itertools.cycle(list(train)), job.resume_step, job.steps)
    if job.resume_step:
        accelerator.load_state(job.folder / str(job.resume_step))
    for step, batch in enumerate(batches, job.resume_step + 1):
        accelerator.backward(model.train()(**batch).loss)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % job.interval == 0:
            with accelerator.averaged(), torch.no_grad():
                model.eval()(**next(iter(validation)))
            accelerator.save_state(job.folder / str(step))
    accelerator.average_parameters()
    return lambda step: load_file(job.folder / f"{step}/model.safetensors")


class Module(lightning.LightningModule):
    def __init__(self, job):
        super().__init__()
        self.job, self.model = job, job.model

    def training_step(self, batch):
        torch.manual_seed(self.global_step)  # Lightning does not save the state of dropout.
        return self.model(**batch).loss

    def validation_step(self, batch):
        self.model(**batch)

    def configure_optimizers(self):
        optimizer, schedule = self.job.optimizer_and_schedule()
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def make_lightning_trainer(job, **checkpoints):
    # Lightning resumes its data only between epochs, so an epoch is one interval.
    checkpoints = {"save_top_k": -1, "save_on_train_epoch_end": False, **checkpoints}
    return lightning.Trainer(
        accelerator=job.model.device.type,
        strategy=GossipStrategy(),
        devices=world.size,
        max_steps=job.steps,
        limit_train_batches=job.interval,
        callbacks=[lightning.callbacks.ModelCheckpoint(job.folder, "{step}", **checkpoints)],
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def with_lightning(job):
    resumed = job.folder / f"step={job.resume_step}.ckpt" if job.resume_step else None
    make_lightning_trainer(job).fit(Module(job), *job.loaders(), ckpt_path=resumed)

    def read(step):
        weights = torch.load(job.folder / f"step={step}.ckpt", "cpu")["state_dict"]
        return {name.removeprefix("model."): tensor for name, tensor in weights.items()}

    return read


FRAMEWORKS = (with_trainer, with_accelerate, with_lightning)

"""Trains a small GPT-2 with Hugging Face's Trainer. small_gpt2.py says how to run it."""

import sys
from pathlib import Path

import torch
from libgossip.integrations.transformers import GossipTrainer
from small_gpt2 import load_text, make_model
from transformers import TrainingArguments

text, folder, steps = sys.argv[1:]
train, validation = load_text(text)
arguments = TrainingArguments(
    folder, max_steps=int(steps), learning_rate=3e-3, use_cpu=not torch.cuda.is_available()
)
trainer = GossipTrainer(
    make_model(),
    arguments,
    train_dataset=train,
    eval_dataset=validation,
    gossip_options={"compressor": "int4"},
)
trainer.train(resume_from_checkpoint=any(Path(folder).glob("checkpoint-*")))
loss = trainer.evaluate()["eval_loss"]
if trainer.is_world_process_zero():
    print(f"validation loss {loss:.4f}")

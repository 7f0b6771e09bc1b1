"""Trains a small GPT-2 with accelerate. small_gpt2.py says how to run it."""

import itertools
import sys
from pathlib import Path

import libgossip.torch
import torch
from libgossip.integrations.accelerate import GossipAccelerator
from small_gpt2 import load_text, make_model
from torch.utils.data import DataLoader

text, folder, steps = sys.argv[1:]
accelerator = GossipAccelerator(cpu=not torch.cuda.is_available())
model = make_model()
optimizer = libgossip.torch.AdamW(model.named_parameters(), 3e-3, buffers=model, compressor="int4")
loaders = (DataLoader(data, batch_size=8) for data in load_text(text))
model, optimizer, train, validation = accelerator.prepare(model, optimizer, *loaders)

first = 0
if (counter := Path(folder, "steps")).exists():
    accelerator.load_state(folder)
    first = int(counter.read_text())
for batch in itertools.islice(itertools.cycle(train), first, int(steps)):
    accelerator.backward(model(**batch).loss)
    optimizer.step()
    optimizer.zero_grad()
accelerator.save_state(folder)
if accelerator.is_main_process:
    counter.write_text(steps)

model.eval()
with accelerator.averaged(), torch.no_grad():
    losses = torch.stack([model(**batch).loss for batch in validation])
accelerator.print(f"validation loss {accelerator.gather(losses).mean():.4f}")
accelerator.end_training()

"""A regression in bfloat16 that resumes when torchrun restarts it after a failure:

torchrun --standalone --nproc-per-node 3 --max-restarts 3 restartable.py FOLDER
"""

import sys

import libgossip.torch
import torch

world = libgossip.init()
torch.manual_seed(0)
inputs = torch.randn(4096, 8).bfloat16()
targets = inputs.mean(1, keepdim=True)

model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
model.bfloat16()
optimizer = libgossip.torch.AdamW(
    model.named_parameters(), lr=0.003, buffers=model, compressor="int4"
)
resumed = optimizer.load(sys.argv[1])
if resumed and world.rank == 0:
    print(f"resumed from step {resumed.step}")

for step in range(resumed.step + 1 if resumed else 1, 601):
    torch.manual_seed(step * world.size + world.rank)  # A resumed run then draws the same batches.
    batch = torch.randint(len(inputs), (32,))
    loss = (model(inputs[batch]) - targets[batch]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        optimizer.save(sys.argv[1])

with optimizer.averaged(), torch.no_grad():
    loss = (model(inputs) - targets).float().square().mean()
if world.rank == 0:
    print(f"{world.size} workers on {world.transport}, loss {loss.item():.9f}")

"""A regression that continues when workers die or freeze. It needs Open MPI 5:

gossip launch -n 4 --on-failure continue -- python fault_tolerant.py FOLDER
"""

import sys

import libgossip.torch
import torch

world = libgossip.init()
torch.manual_seed(0)
inputs = torch.randn(4096, 8)
targets = inputs.mean(1, keepdim=True)

model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = libgossip.torch.AdamW(
    model.parameters(), lr=0.003, buffers=model, compressor="int4", on_failure="continue"
)
shard = torch.arange(world.rank, len(inputs), world.size)

for step in range(1, 801):
    batch = shard[torch.randint(len(shard), (32,))]
    loss = (model(inputs[batch]) - targets[batch]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    # All survivors learn of a failure in the same step, and reshard the data.
    result = optimizer.last_step
    if result and result.failed_ranks:
        shard = torch.arange(result.rank, len(inputs), result.workers)
    if step % 50 == 0:
        optimizer.save(sys.argv[1])  # It completes even if a worker fails in it.

with optimizer.averaged(), torch.no_grad():
    loss = (model(inputs) - targets).square().mean()
if world.rank == 0:
    print(f"{world.size} workers, loss {loss.item():.6f}")

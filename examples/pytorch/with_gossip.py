"""A small regression. It differs from the other script in this folder by four lines."""

import libgossip.torch
import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, it would keep the process group alive.

libgossip.init()
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())

model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
network = model
optimizer = libgossip.torch.SGD(network.parameters(), lr=0.02, momentum=0.9, compressor="int4")
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)

for _ in range(400):
    inputs = torch.randn(32, 8)
    loss = (network(inputs) - inputs.mean(1, keepdim=True)).square().mean()
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    optimizer.step()
    schedule.step()

if dist.get_rank() == 0:
    print(f"loss {loss.item():.6f}")
del network  # DDP holds the process group, and Gloo can abort if that lives until Python exits.
dist.destroy_process_group()

"""FSDP2 within each pair of ranks, and gossip between the pairs:

torchrun --standalone --nproc-per-node 4 sharded.py
"""

import libgossip.torch
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

world = libgossip.init()
device = "cuda" if torch.cuda.is_available() else "cpu"
mesh = init_device_mesh(device, (world.size // 2, 2), mesh_dim_names=("replica", "shard"))

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
fully_shard(model, mesh=mesh["shard"])
optimizer = libgossip.torch.AdamW(model.named_parameters(), lr=0.01, compressor="int4")

torch.manual_seed(world.rank)
for _ in range(150):
    inputs = torch.randn(32, 8, device=device)
    loss = (model(inputs) - inputs.mean(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

loss = libgossip.torch.all_reduce(loss.detach())
if world.rank == 0:
    print(f"loss {loss.item():.6f}")
dist.destroy_process_group()

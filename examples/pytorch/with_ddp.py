"""A small regression. It differs from the other script in this folder by four lines."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())

model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
network = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(network.parameters(), lr=0.02, momentum=0.9)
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
dist.barrier()  # Gloo can abort if Python exits while its threads still hold tensors.
dist.destroy_process_group()

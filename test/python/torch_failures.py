"""Three of five ranks die, each inside another collective call of a PyTorch optimizer."""

import os
import signal
import sys

import libgossip.torch
import torch

import libgossip

world = libgossip.init()
initial_rank = world.rank
folder = sys.argv[1]


def die_if(rank):
    if initial_rank == rank:
        os.kill(os.getpid(), signal.SIGKILL)


def make_optimizer():
    torch.manual_seed(initial_rank)
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    inner = torch.optim.AdamW(model.parameters())
    options = {"on_failure": "continue", "min_workers": 3, "compressor": "int4"}
    return model, libgossip.torch.wrap(inner, buffers=model, **options)


def train(steps):
    failed = []
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()
        failed += optimizer.last_step.failed_ranks
    return failed


def is_same_everywhere(tensors):
    return len(set(world.all_gather(sum(t.double().sum().item() for t in tensors)))) == 1


model, optimizer = make_optimizer()
assert train(5) == []

# The optimizer asks for its state in the middle of `save`, where rank 0 has the most to store.
optimizer.register_state_dict_post_hook(lambda *_: die_if(0))
optimizer.save(folder)
assert (world.size, world.initial_rank(0), world.current_rank(0)) == (4, 1, None)
assert train(2) == [0]
assert (optimizer.last_step.rank, optimizer.last_step.workers) == (initial_rank - 1, 4)
resumed = optimizer.load(folder)
assert resumed.exact and resumed.step == 5
assert all(state["step"] == 5 for state in optimizer.state.values())

with optimizer.averaged():
    die_if(3)
    assert world.all_gather(initial_rank) == [1, 2, 4]
    assert is_same_everywhere(model.state_dict().values())
model[0].bias.requires_grad = False  # The new engine must still report the failure.
assert train(20) == [3]


def own_collective():
    die_if(1)
    return world.all_gather(initial_rank)


assert world.retry_on_failure(own_collective) == [2, 4]
before = model[0].weight.clone()
try:
    train(1)
except libgossip.TooFewWorkers:
    assert torch.equal(model[0].weight, before)
    optimizer.save(folder)
    print("survived")

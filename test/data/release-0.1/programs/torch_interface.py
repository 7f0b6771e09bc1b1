"""torch_interface.py SCRATCH, on three ranks: every public name of libgossip.torch 0.1."""

import copy
import sys
from pathlib import Path

import libgossip
import torch
from libgossip.torch import SGD, Wrapped, wrap
from torch import nn

world = libgossip.init()


def positional(model):
    return SGD(model.parameters(), 0.05, 0.5, 0, 1e-4, True, buffers=model.buffers(), world=world)


def keywords(model):
    return SGD(
        params=model.named_parameters(),
        lr=0.05,
        momentum=0.5,
        dampening=0,
        weight_decay=0,
        nesterov=False,
        buffers=list(model.buffers()),
        compressor="topk:0.5",
        consensus_stepsize=0.3,
    )


def wrapped(model):
    inner = torch.optim.AdamW(model.parameters(), lr=0.05)
    optimizer = wrap(optimizer=inner, buffers=model.buffers(), world=world, compressor="fp16")
    assert isinstance(optimizer, Wrapped) and optimizer.optimizer is inner
    return optimizer


def constructed(model):
    return Wrapped(torch.optim.SGD(model.parameters(), lr=0.05), buffers=model.buffers())


def is_the_same_everywhere(tensor):
    return len(set(world.all_gather(tensor.sum().item()))) == 1


for make in (positional, keywords, wrapped, constructed):
    torch.manual_seed(world.rank)
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1))
    weight, statistics = model[1].weight, model[0].running_mean
    optimizer = make(model)
    assert isinstance(optimizer, torch.optim.Optimizer)
    assert isinstance(optimizer, libgossip.Gossiper) and is_the_same_everywhere(weight)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 40, 0.5)

    def closure():
        inputs = torch.randn(64, 2)
        optimizer.zero_grad(set_to_none=True)
        loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        loss.backward()
        return loss

    optimizer.raise_flags(2)
    flags = 0
    for _ in range(60):
        loss = optimizer.step(closure)
        scheduler.step()
        flags |= optimizer.last_step.flags
    assert loss < 0.3 and flags == 2 and optimizer.bits_sent > 0
    assert optimizer.param_groups[0]["lr"] == 0.025 and optimizer.describe()
    assert optimizer.consensus_distance() >= 0
    with optimizer.averaged():
        assert is_the_same_everywhere(weight) and is_the_same_everywhere(statistics)

    folder = Path(sys.argv[1], make.__name__)
    path = optimizer.save(folder, shared={"a": b"1"}, own={"b": b"2"}, keep=1)
    saved = weight.detach().clone()
    closure()
    optimizer.step()
    restored = optimizer.load(folder)
    assert (restored.path, restored.step, restored.shared["a"]) == (path, 60, b"1")
    assert torch.equal(weight, saved)

    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    extra = nn.Parameter(torch.zeros(2))
    optimizer.add_param_group({"params": [("extra", extra) if make is keywords else extra]})
    optimizer.set_peers(2)
    optimizer.step(closure)
    optimizer.join()
    optimizer.average_parameters()
    assert is_the_same_everywhere(weight) and is_the_same_everywhere(statistics)

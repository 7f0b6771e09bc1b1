"""What the PyTorch suites share. Their first argument is a scratch folder."""

import contextlib
import gc
import itertools
import sys
import warnings
from pathlib import Path

import libgossip.torch
import torch
from libgossip.torch import SGD, AdamW, wrap
from torch import nn

world = libgossip.init()
torch.set_num_threads(1)
# An optimizer searches all objects for its buffers' modules. This hides the imported ones from it.
gc.freeze()
FOLDERS = itertools.count()


def make_model(seed=0):
    torch.manual_seed(seed)
    layers = (nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(16, 3))
    model = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    model.unused = nn.Parameter(torch.ones(5))
    return model


def loss_of(model, step, rank=0):
    inputs = torch.randn(8, 2, 4, 4, generator=torch.Generator().manual_seed(2 * step + rank))
    return (model(inputs) - 1).square().mean()


def train(model, optimizer, steps, rank=0, schedule=None):
    for step in steps:
        optimizer.zero_grad(set_to_none=step % 2 == 0)
        loss_of(model, step, rank).backward()
        optimizer.step()
        if schedule:
            schedule.step()


def groups_of(model):
    rest = [model.unused, *model[1].parameters(), *model[4].parameters()]
    return [
        {"params": model[0].parameters(), "lr": 0.1, "weight_decay": 0.1, "momentum": 0.5},
        {"params": rest},
    ]


def is_same_on_all(tensor):
    values = tensor.detach().double().flatten()
    return len(set(world.all_gather((values * (1 + torch.arange(len(values)))).sum().item()))) == 1


def model_is_same_on_all(model):
    return all([is_same_on_all(tensor) for tensor in model.state_dict().values()])


def new_folder():
    return Path(sys.argv[1], f"folder-{next(FOLDERS)}")


@contextlib.contextmanager
def collected_warnings():
    """Yields a list, which holds the library's warnings when the block has ended."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    texts += [str(each.message) for each in caught if str(each.message).startswith("libgossip")]


def wrapped_sgd(parameters, lr, momentum=0, weight_decay=0, **options):
    return wrap(torch.optim.SGD(parameters, lr, momentum, weight_decay=weight_decay), **options)


KINDS = (
    lambda model, **options: SGD(
        model.named_parameters(), 0.05, 0.9, buffers=model.buffers(), **options
    ),
    lambda model, **options: wrap(
        torch.optim.AdamW(model.parameters()), buffers=model.buffers(), **options
    ),
    lambda model, **options: AdamW(model.parameters(), 0.01, buffers=model.buffers(), **options),
)

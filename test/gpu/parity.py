"""The optimizers on a device, against PyTorch's and against themselves on the CPU."""

import copy
import tempfile

import torch
from support import (
    SHAPES,
    Trainer,
    adamw,
    assert_close,
    assert_on_all,
    device,
    needs_cuda,
    random_tensors,
    run_checks,
    sgd,
    torch_adamw,
    torch_sgd,
    world,
    wrapped_sgd,
)

PAIRS = ((sgd, torch_sgd), (adamw, torch_adamw), (wrapped_sgd, torch_sgd))
COMPRESSORS = ("none", "fp16", "topk:0.01", "sign", "qsgd:4", "rotated-sign", "int2", "int4")


def alone() -> None:
    """One worker's `SGD`, `AdamW` and `wrap` match `torch.optim`."""
    for ours, theirs in PAIRS:
        actual = Trainer(ours, world=world.split(world.rank)).train(8).weights()
        assert_close(actual, Trainer(theirs).train(8).weights(), ours.__name__, 1e-5)


def all_reduce() -> None:
    """`allreduce` matches `torch.optim` on the mean gradient."""
    targets = [random_tensors(SHAPES, 1 + rank, device) for rank in range(world.size)]
    for ours, theirs in PAIRS[:2]:
        reference = Trainer(theirs)
        for _ in range(8):
            for parameter, *own in zip(reference.parameters, *targets):
                parameter.grad = (parameter.detach() - torch.stack(own)).mean(0)
            reference.optimizer.step()
        actual = Trainer(ours, algorithm="allreduce").train(8).weights()
        assert_close(actual, reference.weights(), ours.__name__, 1e-5)


@needs_cuda
def like_cpu() -> None:
    """Gossip with each compressor gives the bits of CPU tensors."""
    for compressor in COMPRESSORS:
        for make, overlap in ((sgd, True), (sgd, False), (adamw, True)):
            actual, expected = (
                Trainer(make, on=on, compressor=compressor, overlap=overlap).train(5).weights()
                for on in (device, torch.device("cpu"))
            )
            assert_close(actual, expected, f"{make.__name__}, {compressor}, overlap {overlap}")


def state_dictionary() -> None:
    """`torch.optim.AdamW` continues from our state dictionary."""
    ours, theirs = Trainer(adamw, world=world.split(world.rank)).train(4), Trainer(torch_adamw)
    for own, other in zip(ours.parameters, theirs.parameters):
        other.detach().copy_(own.detach())
    theirs.optimizer.load_state_dict(copy.deepcopy(ours.optimizer.state_dict()))
    assert_close(theirs.train(4).weights(), ours.train(4).weights(), "after loading", 1e-5)


def checkpoint() -> None:
    """A checkpoint resumes bitwise identically."""
    first, second = (Trainer(adamw, compressor="int4") for _ in range(2))
    with tempfile.TemporaryDirectory() as own_folder:
        folder = world.broadcast(own_folder)
        first.train(3).optimizer.save(folder)
        assert_on_all(second.optimizer.load(folder) is not None, "no checkpoint was found")
    assert_close(second.train(3).weights(), first.train(3).weights(), "after resuming")


run_checks(alone, all_reduce, like_cpu, state_dictionary, checkpoint)

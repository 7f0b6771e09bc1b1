"""The optimizers on a device, against PyTorch's and against themselves on the CPU."""

import copy
import tempfile
from typing import Any

import torch
import torch.distributed as dist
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
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import libgossip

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


@needs_cuda
def halves_like_cpu() -> None:
    """bfloat16 and float16 weights give the bits of CPU tensors."""
    for dtype in (torch.bfloat16, torch.float16):
        for options in ({"compressor": "int4"}, {"algorithm": "allreduce", "clip_norm": 9}):
            actual, expected = (
                Trainer(adamw, on=on, dtype=dtype, **options).train(5).weights()
                for on in (device, torch.device("cpu"))
            )
            assert_close(actual, expected, f"{dtype}, {options}")


def process_group() -> None:
    """The transport over `torch.distributed` gives the bits of MPI."""
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    gloo = libgossip.init(dist.group.WORLD, timeout=30)
    shapes = (*SHAPES, (900_000,))  # Its message has several chunks.
    methods: list[dict[str, Any]] = [{}, {"compressor": "int4"}, {"algorithm": "allreduce"}]
    for options in methods:
        actual, expected = (
            Trainer(adamw, shapes, world=each, **options).train(5).weights()
            for each in (gloo, world)
        )
        assert_close(actual, expected, str(options))


def sharded() -> None:
    """FSDP2 with one shard per replica matches the plain model."""
    mesh = init_device_mesh(device.type, (world.size, 1), mesh_dim_names=("replica", "shard"))
    results = []
    for is_sharded in (True, False):
        torch.manual_seed(0)
        model = torch.nn.Linear(33, 7).to(device)
        if is_sharded:
            fully_shard(model, mesh=mesh["shard"])
        optimizer = adamw(list(model.parameters()), world=world, compressor="int4")
        (inputs,) = random_tensors([(5, 33)], world.rank, device)
        for _ in range(5):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
        with optimizer.averaged(), torch.no_grad():
            results.append(model(inputs))
    assert_close(results[0], results[1], "the average model's output", 1e-5)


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


run_checks(
    alone,
    all_reduce,
    like_cpu,
    halves_like_cpu,
    state_dictionary,
    checkpoint,
    process_group,
    sharded,
)

"""What the checks of the Python package share. scripts/gpu-check runs each file on two ranks."""

from __future__ import annotations

import argparse
import faulthandler
import functools
import gc
import json
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from libgossip.torch import SGD, AdamW, wrap
from torch import Tensor, nn

import libgossip

faulthandler.register(signal.SIGTERM, chain=True)
parser = argparse.ArgumentParser()
parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
device = torch.device(parser.parse_args().device)
if device.type == "cuda" and not torch.cuda.is_available():
    sys.exit(f"PyTorch {torch.__version__} sees no GPU; set PYTHON to one built for CUDA")

world = libgossip.init(timeout=30)
torch.set_num_threads(1)
if device.type == "cuda":
    device = torch.device("cuda", world.local_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)

is_dry_run = False

SHAPES = ((300, 257), (1,), (33,), (16, 8, 3, 3))
Shapes = Sequence[tuple[int, ...]]
MakeOptimizer = Callable[..., Any]


class SkipError(Exception):
    """The check cannot be judged here."""


def needs_cuda(check: Callable[[], None]) -> Callable[[], None]:
    """On CPU tensors the check is a dry run, so that a mistake in it does not cost GPU time.

    Streams and graphs then do nothing, and its assertions are ignored.
    """

    @functools.wraps(check)
    def dry_run() -> None:
        streams = ("Stream", "stream", "current_stream", "synchronize", "Event", "_sleep")
        names = (*streams, "CUDAGraph", "graph", "memory_snapshot")
        stand_ins: dict[str, Any] = {name: mock.MagicMock() for name in names}
        with (
            mock.patch.multiple(torch.cuda, memory_allocated=lambda: 0, **stand_ins),
            mock.patch.dict(globals(), is_dry_run=True),
        ):
            check()
        raise SkipError("rehearsed without CUDA")

    return check if device.type == "cuda" else dry_run


def sgd(parameters: list[Tensor], **options: Any) -> SGD:
    return SGD(parameters, 0.05, 0.9, weight_decay=0.01, **options)


def adamw(parameters: list[Tensor], **options: Any) -> AdamW:
    return AdamW(parameters, 0.01, **options)


def torch_sgd(parameters: list[Tensor]) -> torch.optim.SGD:
    return torch.optim.SGD(parameters, 0.05, 0.9, weight_decay=0.01)


def torch_adamw(parameters: list[Tensor]) -> torch.optim.AdamW:
    return torch.optim.AdamW(parameters, 0.01)


def wrapped_sgd(parameters: list[Tensor], **options: Any) -> Any:
    return wrap(torch_sgd(parameters), **options)


def random_tensors(shapes: Shapes, seed: int, on: torch.device) -> list[Tensor]:
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).to(on) for shape in shapes]


class Trainer:
    """Minimises the squared distance to a target that differs between ranks.

    The gradient has the same bits on any device, and computing it never waits for the device.
    """

    def __init__(
        self,
        make: MakeOptimizer,
        shapes: Shapes = SHAPES,
        on: torch.device = device,
        dtype: torch.dtype = torch.float32,
        **options: Any,
    ) -> None:
        self.parameters: list[Tensor] = [
            nn.Parameter(t.to(dtype)) for t in random_tensors(shapes, 0, on)
        ]
        self.targets = random_tensors(shapes, 1 + world.rank, on)
        self.optimizer = make(self.parameters, **options)

    def loss(self) -> Tensor:
        terms = [(p - target).square().sum() for p, target in zip(self.parameters, self.targets)]
        return torch.stack(terms).sum() / 2

    def backward(self) -> None:
        self.optimizer.zero_grad()
        self.loss().backward()

    def train(self, steps: int) -> Trainer:
        for _ in range(steps):
            self.backward()
            self.optimizer.step()
        return self

    def weights(self) -> Tensor:
        """Returns a copy, which is made on the current stream without waiting for it."""
        return torch.cat([parameter.detach().flatten() for parameter in self.parameters])


def assert_close(actual: Tensor, expected: Tensor, what: str, tolerance: float = 0) -> None:
    """Collective, so that the ranks leave a check together. NaN never passes."""
    difference = (actual.cpu() - expected.cpu()).abs().max().item()
    assert_on_all(difference <= tolerance, f"{what}: the largest difference is {difference:.3g}")


def assert_on_all(condition: bool, message: str) -> None:
    """Collective."""
    if not all(world.all_gather(condition)) and not is_dry_run:
        raise AssertionError("it failed on another rank" if condition else message)


def keep_stream_busy(seconds: float = 0.2) -> torch.cuda.Event:
    """Queues a kernel that spins for that long at 2 GHz. Returns an event that follows it."""
    torch.cuda._sleep(int(2e9 * seconds))
    event = torch.cuda.Event()
    event.record()
    return event


def run_checks(*checks: Callable[[], None]) -> None:
    """Prints a JSON line for each check, named by the first line of its docstring, and exits."""
    any_failed = False
    for check in checks:
        result, reason = "passed", ""
        try:
            check()
        except SkipError as error:
            result, reason = "skipped", str(error)
        except Exception as error:
            traceback.print_exc()
            result, reason = "failed", f"{type(error).__name__}: {error}".splitlines()[0][:120]
        # An optimizer that was collected later could be destroyed in the middle of a capture.
        gc.collect()
        try:
            if any(world.all_gather(result == "failed")) and result != "failed":
                result, reason = "failed", "it failed on another rank"
        except libgossip.Error:
            result, reason = "failed", reason or "the communicator is dead"
        any_failed |= result == "failed"
        if world.rank == 0:
            name = (check.__doc__ or check.__name__).splitlines()[0].rstrip(".")
            row = {"check": name, "result": result, "reason": reason, "torch": torch.__version__}
            print(json.dumps(row), flush=True)
    sys.exit(int(any_failed))

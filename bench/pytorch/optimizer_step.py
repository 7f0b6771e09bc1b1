"""Times `libgossip.torch`'s optimizers and PyTorch's fused ones, in turns. Run it under mpirun.

It prints a JSON list. PyTorch's optimizer has the same settings, and does not communicate.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from dataclasses import dataclass, field
from typing import Any

import libgossip.torch
import torch
from fused import fused_adamw, shapes_of
from steps import fused_sgd
from torch import Tensor, nn

import libgossip

SMALL_TENSORS = 300
PERIOD = 20


@dataclass(frozen=True)
class Case:
    optimizer: str
    steps: int
    """The number of timed steps per turn."""
    turns: int
    options: dict[str, Any] = field(default_factory=dict)
    has_fresh_gradients: bool = False
    """True if each step has new gradient tensors, as after `zero_grad(set_to_none=True)`."""


OUTER = {"local_steps": PERIOD, "outer_optimizer": "nesterov"}
CASES = {
    "sgd": Case("SGD", steps=20, turns=101),
    "sgd-fresh": Case("SGD", steps=20, turns=101, has_fresh_gradients=True),
    "adamw": Case("AdamW", steps=4, turns=7, options={"compressor": "int4"}),
    "adamw-outer": Case("AdamW", steps=PERIOD, turns=3, options={"compressor": "int4", **OUTER}),
}


def make_optimizers(case: Case, model: str) -> tuple[Any, torch.optim.Optimizer]:
    """Returns libgossip's optimizer and PyTorch's, each with its own copy of the model."""
    torch.manual_seed(0)
    own = [nn.Parameter(0.05 * torch.randn(shape)) for shape in shapes_of(model)]
    copies: list[Tensor] = [nn.Parameter(parameter.detach().clone()) for parameter in own]
    theirs = fused_sgd(copies) if case.optimizer == "SGD" else fused_adamw(copies)
    keys = ("lr", "momentum", "betas", "eps", "weight_decay")
    settings = {key: theirs.defaults[key] for key in keys if key in theirs.defaults}
    return getattr(libgossip.torch, case.optimizer)(own, **settings, **case.options), theirs


def mean_step_ms(optimizer: torch.optim.Optimizer, case: Case, gradients: list[Tensor]) -> float:
    """Takes one turn, and returns the slowest rank's mean time in `step`.

    The first step is not timed. It fills the caches, and lets a transfer from the previous turn
    finish, so that neither optimizer's time holds the other's work.
    """
    (group,) = optimizer.param_groups
    seconds = []
    for step in range(1 + case.steps):
        if step == 0 or case.has_fresh_gradients:
            optimizer.zero_grad(set_to_none=True)
            for parameter, gradient in zip(group["params"], gradients):
                parameter.grad = gradient.clone() if case.has_fresh_gradients else gradient
        start = time.perf_counter()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return float(libgossip.all_reduce(1e3 * statistics.mean(seconds[1:]), "max"))


def measure(case: Case, model: str, turns: int, rank: int) -> dict[str, Any]:
    """Returns the medians over the turns, after one turn of warm-up."""
    optimizers = make_optimizers(case, model)
    torch.manual_seed(1 + rank)
    gradients = [1e-3 * torch.randn(shape) for shape in shapes_of(model)]
    times = [[mean_step_ms(each, case, gradients) for each in optimizers] for _ in range(1 + turns)]
    ours, theirs = zip(*times[1:])
    return {
        "model": model,
        "algorithm": optimizers[0].resolved_options().algorithm,
        "ms": statistics.median(ours),
        "pytorch_ms": statistics.median(theirs),
        "ratio": statistics.median(a / b for a, b in zip(ours, theirs)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--elements",
        nargs="+",
        type=int,
        default=[256],
        help=f"the size of each of SGD's {SMALL_TENSORS} tensors; each size gives a row",
    )
    parser.add_argument("--model", default="gpt2", help="AdamW's model, as in fused.py")
    parser.add_argument("--turns", type=int, help="timed turns (default: depends on the case)")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    world = libgossip.init()
    if world.size < 2:
        parser.error("this benchmark needs at least two ranks; start it with mpirun -n 2")

    small = [f"flat:{SMALL_TENSORS * size}:{SMALL_TENSORS}" for size in flags.elements]
    rows = []
    for name in flags.case:
        case = CASES[name]
        for model in small if case.optimizer == "SGD" else [flags.model]:
            rows.append(
                {"case": name, **measure(case, model, flags.turns or case.turns, world.rank)}
            )
    if world.rank == 0:
        print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()

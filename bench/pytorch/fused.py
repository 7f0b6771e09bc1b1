"""Times `torch.optim`'s fused SGD and AdamW as `gossip-bench device-step` times a gossip step."""

from __future__ import annotations

import argparse
import json
import re
import statistics
import time

import torch
from gpt import GPT, GPT2
from steps import Shapes, fused_sgd, resnet50
from torch import Tensor

HOLD_CYCLES = 60_000_000  # 30 ms at 2 GHz


def shapes_of(model: str) -> Shapes:
    if model == "resnet50":
        return resnet50()
    if model == "gpt2":
        with torch.device("meta"):
            return [tuple(p.shape) for p in GPT(*GPT2).parameters()]
    if not (flat := re.fullmatch(r"flat:(\d+):([1-9]\d*)", model)):
        raise SystemExit(
            f"there is no model '{model}'; use resnet50, gpt2 or flat:ELEMENTS:TENSORS"
        )
    size, rest = divmod(int(flat[1]), int(flat[2]))
    return [(count,) for count in [size] * (int(flat[2]) - 1) + [size + rest]]


def fused_adamw(parameters: list[Tensor]) -> torch.optim.AdamW:
    return torch.optim.AdamW(parameters, 0.03, weight_decay=1e-4, fused=True)


def time_step(optimizer: torch.optim.Optimizer, device: torch.device) -> tuple[float, bool]:
    """Returns the milliseconds, and whether they include the host's work."""
    if device.type == "cpu":
        began = time.perf_counter()
        optimizer.step()
        return 1e3 * (time.perf_counter() - began), True
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The device spins while the host queues the whole step.
    torch.cuda._sleep(HOLD_CYCLES)
    start.record()
    optimizer.step()
    stop.record()
    started_early = start.query()
    stop.synchronize()
    return start.elapsed_time(stop), started_early


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["resnet50", "gpt2"])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    flags = parser.parse_args()
    device = torch.device(flags.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error(f"PyTorch {torch.__version__} sees no GPU; use one built for CUDA")
    for model in flags.model:
        parameters = [0.05 * torch.randn(shape, device=device) for shape in shapes_of(model)]
        for parameter in parameters:
            parameter.grad = 1e-3 * torch.randn_like(parameter)
        for name, make in (("sgd", fused_sgd), ("adamw", fused_adamw)):
            optimizer = make(parameters)
            times, with_host = zip(*[time_step(optimizer, device) for _ in range(25)][5:])
            row = {
                "model": model,
                "parameters": sum(parameter.numel() for parameter in parameters),
                "tensors": len(parameters),
                "torch": torch.__version__,
                "clock": "CUDA events" if device.type == "cuda" else "host",
                "local_optimizer": name,
                "median_ms": statistics.median(times),
                "includes_host": statistics.median_high(with_host),
            }
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()

"""Times the same steps over MPI and over torch.distributed, in turns. Run it under mpirun.

It prints a JSON list. The computation is a loop of matrix products, which takes and releases the
GIL as a model's forward pass does.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from typing import Any

import libgossip.torch
import torch
import torch.distributed as dist

import libgossip

METHODS: dict[str, dict[str, Any]] = {
    "sgp": {},
    "sgp, blocking": {"overlap": False},
    "allreduce": {"algorithm": "allreduce"},
    "choco/int4": {"compressor": "int4"},
    "sgp, outer optimizer": {"local_steps": 4, "outer_optimizer": "nesterov:delay=3"},
}
WARM_UP = 4
MATRIX = torch.randn(128, 128)


def compute(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        MATRIX @ MATRIX


def seconds_per_step(optimizer: Any, compute_seconds: float, steps: int) -> float:
    def run(count: int) -> float:
        for _ in range(count):
            compute(compute_seconds)
            optimizer.step()
        return time.perf_counter()

    optimizer.world.barrier()
    start = run(WARM_UP)
    seconds = (run(steps) - start) / steps
    optimizer.consensus_distance()  # This waits for the last round, so the link is idle afterwards.
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parameters", type=int, default=600_000)
    parser.add_argument("--bits-per-second", type=float, default=100e6, help="the link's rate")
    parser.add_argument("--steps", type=int, default=12, help="timed steps per turn")
    parser.add_argument("--turns", type=int, default=3)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    mpi = libgossip.init()
    dist.init_process_group("gloo")
    worlds = {"mpi": mpi, "gloo": libgossip.init(dist.group.WORLD)}

    rows = []
    for method, options in METHODS.items():
        optimizers = {}
        for name, world in worlds.items():
            weights = [
                torch.nn.Parameter(part.clone()) for part in torch.randn(flags.parameters).chunk(20)
            ]
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            optimizers[name] = libgossip.torch.AdamW(weights, world=world, **options)
            seconds_per_step(optimizers[name], 0, 4)
        before = optimizers["mpi"].bits_sent
        seconds_per_step(optimizers["mpi"], 0, 4)
        transfer = (optimizers["mpi"].bits_sent - before) / (WARM_UP + 4) / flags.bits_per_second
        for compute_seconds in (0, transfer):
            turns = [
                {
                    n: seconds_per_step(o, compute_seconds, flags.steps)
                    for n, o in optimizers.items()
                }
                for _ in range(flags.turns)
            ]
            medians = {f"{n}_ms": 1e3 * statistics.median(t[n] for t in turns) for n in worlds}
            rows.append({"method": method, "compute_ms": 1e3 * compute_seconds, **medians})
    if mpi.rank == 0:
        print(json.dumps(rows))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

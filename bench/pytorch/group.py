"""Sets up the process group of the ranks that mpirun, srun or torchrun has started."""

from __future__ import annotations

import argparse
import gc
import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, it would keep the process group alive.
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

HOOKS = ("none", "fp16", "powersgd")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rendezvous",
        type=Path,
        help="a new file that all ranks can reach; not needed if MASTER_ADDR is set",
    )
    parser.add_argument("--threads", type=int, default=1, help="CPU threads per rank")


def require_private_network() -> None:
    """torchft listens on every interface. A private network namespace has no default route."""
    routes = Path("/proc/net/route").read_text().splitlines()
    if any(route.split()[1] == "00000000" for route in routes):
        raise SystemExit("torchft listens on every interface; run this under scripts/slow-net")


def _number(names: str, otherwise: int) -> int:
    return next((int(os.environ[name]) for name in names.split() if name in os.environ), otherwise)


def join(flags: argparse.Namespace) -> torch.device:
    """Joins with NCCL if there are GPUs, and otherwise with Gloo. Returns this rank's device."""
    if flags.rendezvous is None and "MASTER_ADDR" not in os.environ:
        raise SystemExit(
            "the ranks cannot find each other; pass --rendezvous FILE, or use torchrun"
        )
    torch.set_num_threads(flags.threads)
    torch.set_flush_denormal(True)
    device = torch.device("cpu")
    if torch.cuda.is_available():
        local_rank = _number(
            "LOCAL_RANK OMPI_COMM_WORLD_LOCAL_RANK MPI_LOCALRANKID SLURM_LOCALID", 0
        )
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=f"file://{flags.rendezvous.resolve()}" if flags.rendezvous else "env://",
        rank=_number("RANK OMPI_COMM_WORLD_RANK PMI_RANK SLURM_PROCID", 0),
        world_size=_number("WORLD_SIZE OMPI_COMM_WORLD_SIZE PMI_SIZE SLURM_NTASKS", 1),
    )
    return device


def leave() -> None:
    """Releases the group fully, since Gloo's threads could otherwise abort Python at exit."""
    world = dist.group.WORLD
    dist.destroy_process_group()
    gc.collect()
    # PowerSGD's callbacks hold the group until those threads free them. A thread cannot join
    # itself, so the last reference must be `world`; getrefcount counts its argument too.
    deadline = time.monotonic() + 5
    while sys.getrefcount(world) > 2 and time.monotonic() < deadline:
        time.sleep(0.01)


def distribute(model: torch.nn.Module, hook: str, **powersgd: Any) -> DistributedDataParallel:
    """The keywords replace settings of PowerSGDState."""
    # On Gloo, PowerSGD's buckets can overtake each other and hang, so there it gets only one.
    one_bucket = hook == "powersgd" and dist.get_backend() == "gloo"
    ddp = DistributedDataParallel(
        model, gradient_as_bucket_view=True, bucket_cap_mb=1 << 14 if one_bucket else None
    )
    if hook == "fp16":
        ddp.register_comm_hook(None, default_hooks.fp16_compress_hook)
    elif hook == "powersgd":
        settings = {"matrix_approximation_rank": 2, "start_powerSGD_iter": 2, **powersgd}
        state = powerSGD_hook.PowerSGDState(None, **settings)
        ddp.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return ddp


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)

"""Trains the transformer with torchft's DiLoCo. Each rank is a replica group of its own."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import subprocess
from datetime import timedelta

import gpt_loop
import torch
import torch.distributed as dist
from group import require_private_network
from torch import nn

# torchft reads these when it is imported. Its log would reach the launcher over the slow link.
os.environ.update(TORCHFT_USE_OTEL="false", RUST_LOG="error")

import torchft
from torchft.coordination import LighthouseServer
from torchft.local_sgd import DiLoCo


def cut(parameters: list[nn.Parameter], count: int) -> list[nn.ParameterList]:
    """Cuts the tensors into runs of nearly equal size, as libgossip cuts its fragments."""
    starts = [0, *itertools.accumulate(p.numel() for p in parameters)]
    cuts = [
        min(range(len(starts)), key=lambda i: abs(starts[i] - starts[-1] * k / count))
        for k in range(count + 1)
    ]
    return [nn.ParameterList(parameters[a:b]) for a, b in zip(cuts, cuts[1:])]


class TorchftDiloco(gpt_loop.Trainer):
    algorithm = "torchft-diloco"

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--local-steps", type=int, default=20)
        parser.add_argument("--outer-lr", type=float, default=0.7)
        parser.add_argument("--outer-momentum", type=float, default=0.8)
        parser.add_argument("--fragments", type=int, default=1)
        parser.add_argument("--delay", type=int, default=0)
        parser.add_argument("--alpha", type=float, default=0)

    def __init__(self, model: nn.Module, flags: argparse.Namespace) -> None:
        super().__init__(model, flags)
        self.resources = contextlib.ExitStack()
        manager = self.start_manager()
        fragments = cut(self.parameters, flags.fragments)
        outer_optimizers = [
            torch.optim.SGD(f, flags.outer_lr, flags.outer_momentum, nesterov=True, fused=True)
            for f in fragments
        ]
        diloco = DiLoCo(
            manager,
            fragments,
            self.optimizer,
            outer_optimizers,
            sync_every=flags.local_steps,
            use_bucketization=True,
            fragment_sync_delay=flags.delay,
            fragment_update_alpha=flags.alpha,
        )
        self.resources.enter_context(diloco)
        manager.start_quorum()  # The first quorum connects the ranks, which should not be timed.

    def start_manager(self) -> torchft.Manager:
        """Collective. Rank 0 also runs the lighthouse."""
        rank, workers = dist.get_rank(), dist.get_world_size()
        # Host names do not resolve inside a network namespace.
        addresses = subprocess.check_output(["hostname", "--all-ip-addresses"], text=True)
        host = next(iter(addresses.split()), "127.0.0.1")
        lighthouse_address = [""]
        if rank == 0:
            lighthouse = LighthouseServer(f"{host}:0", min_replicas=workers)
            self.resources.callback(lighthouse.shutdown)
            lighthouse_address = [f"http://{host}:{lighthouse.address().rsplit(':', 1)[1]}"]
        dist.broadcast_object_list(lighthouse_address)

        self.store = dist.TCPStore(host, 0, is_master=True)  # type: ignore[attr-defined]
        manager = torchft.Manager(
            torchft.ProcessGroupGloo(),
            load_state_dict=None,
            state_dict=None,
            min_replica_size=workers,
            use_async_quorum=False,
            rank=0,
            world_size=1,
            store_addr=host,
            store_port=self.store.port,
            lighthouse_addr=lighthouse_address[0],
            replica_id=str(rank),
            hostname=host,
            # Rarer heartbeats leave more of the link and the cores for training.
            heartbeat_interval=timedelta(seconds=1),
            init_sync=False,
            # By default, torchft would drop a failed outer step and continue.
            max_retries=0,
        )
        self.resources.callback(manager.shutdown)
        return manager

    def close(self) -> None:
        self.resources.close()


if __name__ == "__main__":
    require_private_network()
    gpt_loop.main(TorchftDiloco, __doc__)

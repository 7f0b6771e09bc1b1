"""Trains an MLP with torchft's per-step fault tolerance, for the benchmark of failures.

Each process is a replica group, and prints the number of participants after each committed step.
With --lighthouse it serves the quorums instead. The settings are torchft's defaults, except that
a collective times out as soon as a heartbeat does, and not after a minute.
"""

from __future__ import annotations

import argparse
import os
import signal
from datetime import timedelta

import torch
import torch.distributed as dist
from group import require_private_network
from torch import nn

os.environ.update(TORCHFT_USE_OTEL="false", RUST_LOG="error")

import torchft
from torchft.coordination import LighthouseServer

HOST = "127.0.0.1"
LIGHTHOUSE_PORT = 29510
TIMEOUT = timedelta(seconds=5)


def train(replica: int) -> None:
    # These are the sizes of `mlp:256` on Fashion-MNIST.
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    sgd = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)

    def load_state(state: dict[str, dict[str, object]]) -> None:
        model.load_state_dict(state["model"])
        sgd.load_state_dict(state["optimizer"])

    store = dist.TCPStore(HOST, 0, is_master=True)  # type: ignore[attr-defined]
    manager = torchft.Manager(
        torchft.ProcessGroupGloo(TIMEOUT),
        load_state_dict=load_state,
        state_dict=lambda: {"model": model.state_dict(), "optimizer": sgd.state_dict()},
        min_replica_size=1,
        timeout=TIMEOUT,
        rank=0,
        world_size=1,
        store_addr=HOST,
        store_port=store.port,
        lighthouse_addr=f"http://{HOST}:{LIGHTHOUSE_PORT}",
        replica_id=str(replica),
        hostname=HOST,
    )
    optimizer = torchft.Optimizer(manager, sgd)
    while True:
        before = manager.current_step()
        optimizer.zero_grad()
        logits = model(torch.randn(32, 784))
        nn.functional.cross_entropy(logits, torch.randint(10, (32,))).backward()
        # torchft's DDP wrapper fails an assertion when a peer has died, so this does its work.
        gradients = [tensor.grad for tensor in model.parameters() if tensor.grad is not None]
        for work in [manager.allreduce(gradient) for gradient in gradients]:
            work.wait()
        optimizer.step()
        if manager.current_step() > before:
            print(manager.num_participants(), flush=True)


if __name__ == "__main__":
    require_private_network()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replica", type=int, default=0)
    parser.add_argument("--lighthouse", action="store_true")
    flags = parser.parse_args()
    if flags.lighthouse:
        server = LighthouseServer(f"{HOST}:{LIGHTHOUSE_PORT}", min_replicas=1)
        print(server.address(), flush=True)
        signal.pause()
    train(flags.replica)

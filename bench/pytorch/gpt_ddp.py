"""Trains the transformer of docs/compressors.md with PyTorch DDP, and writes a run folder."""

from __future__ import annotations

import argparse

import gpt_loop
import group
import torch.distributed as dist
from torch import nn


class Ddp(gpt_loop.Trainer):
    algorithm = "pytorch-ddp"

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--hook", choices=group.HOOKS, default="none")
        parser.add_argument("--powersgd-rank", type=int, default=2)

    def __init__(self, model: nn.Module, flags: argparse.Namespace) -> None:
        super().__init__(model, flags)
        self.compressor = flags.hook
        self.forward = group.distribute(
            model,
            flags.hook,
            matrix_approximation_rank=flags.powersgd_rank,
            batch_tensors_with_same_shape=True,
        )

    def bits_per_step(self) -> int | None:
        # DDP does not count its bits, so these are what a ring would send.
        bits = {"none": 32, "fp16": 16}.get(self.compressor)
        elements = 2 * (dist.get_world_size() - 1) * sum(p.numel() for p in self.parameters)
        return bits and bits * elements


if __name__ == "__main__":
    gpt_loop.main(Ddp, __doc__)

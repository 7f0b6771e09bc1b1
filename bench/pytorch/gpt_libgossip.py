"""Trains the transformer with libgossip.torch.wrap, around the same AdamW as the other trainers."""

from __future__ import annotations

import argparse
from collections.abc import Iterable

import gpt_loop
import libgossip.torch
from torch import Tensor
from torch.optim import Optimizer


class Gossip(gpt_loop.Trainer):
    algorithm = "libgossip-torch"

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--compressor", default="int4")
        parser.add_argument("--local-steps", type=int, default=20)
        parser.add_argument("--outer-optimizer", default="nesterov")

    def make_optimizer(self, parameters: Iterable[Tensor]) -> Optimizer:
        self.compressor = self.flags.compressor
        return libgossip.torch.wrap(
            super().make_optimizer(parameters),
            compressor=self.flags.compressor,
            local_steps=self.flags.local_steps,
            outer_optimizer=self.flags.outer_optimizer,
        )


if __name__ == "__main__":
    gpt_loop.main(Gossip, __doc__)

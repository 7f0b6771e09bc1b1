"""Trains the transformer with Decent-DP, which gossips the whole model in every step."""

from __future__ import annotations

import argparse
from collections.abc import Iterable

import gpt_loop
from decent_dp.ddp import DecentralizedDataParallel
from decent_dp.optim import AccumAdamW
from decent_dp.topo import TopologyReg
from torch import Tensor, nn
from torch.optim import Optimizer


class DecentDp(gpt_loop.Trainer):
    algorithm = "decent-dp"

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--topology", choices=TopologyReg.registry, default="one-peer-exp")
        parser.add_argument("--optimizer", choices=("adamw", "accum-adamw"), default="adamw")

    def __init__(self, model: nn.Module, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.wrapped = DecentralizedDataParallel(
            model,
            # The package's own optim_fn_* helpers would decay the biases, and not the weights.
            lambda named: self.make_optimizer(parameter for _, parameter in named),
            self.make_schedule,
            flags.topology,
            grad_clip_norm=gpt_loop.CLIP_NORM,
        )

    def make_optimizer(self, parameters: Iterable[Tensor]) -> Optimizer:
        if self.flags.optimizer == "adamw":
            return super().make_optimizer(parameters)
        groups = gpt_loop.decay_groups(parameters)
        optimizer: Optimizer = AccumAdamW(groups, self.flags.lr, gpt_loop.BETAS)
        return optimizer

    def step(self, batch: Tensor) -> None:
        self.wrapped(batch).backward()  # Its hooks clip, step and communicate.

    def close(self) -> None:
        self.wrapped.global_avg(will_revert=False)  # This waits for the last transfer.


if __name__ == "__main__":
    gpt_loop.main(DecentDp, __doc__)

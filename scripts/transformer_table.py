#!/usr/bin/env python3
"""Prints the transformer's tables in docs/compressors.md."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor

from pinned_runs import ROOT, Runner, Seeds, print_header, print_row

LEARNING_RATES = (0.0018, 0.0025, 0.0035, 0.005, 0.007, 0.01, 0.014, 0.02, 0.028, 0.04, 0.056)
# Each method, and the learning rate at which the search for its best one starts.
METHODS = {
    "--workers 1 --compressor none": 0.007,
    "--algorithm allreduce --compressor none": 0.014,
    "--compressor none": 0.028,
    "--algorithm sgp --compressor int8": 0.028,
    "--compressor int4": 0.028,
    "--compressor int2": 0.028,
    "--compressor int2 --extrapolate": 0.028,
    "--compressor rotated-sign": 0.028,
    "--compressor rotated-sign --extrapolate": 0.028,
    "--compressor sign": 0.01,
    "--compressor qsgd:4": 0.007,
    "--compressor topk:0.01": 0.005,
}
# Each of these takes one ingredient out of the settings of examples/transformer.toml.
ABLATIONS = (
    "--lr 0.014 --weight-decay 0.1",
    "--weight-decay 0.1",
    "--local-optimizer adamw:beta2=0.95",
    "--warmup-steps 100",
)
SCORE = "test_bits_per_byte"


def start(runner: Runner, flags: str, lr: float) -> Seeds:
    """Starts the runs. Above all-reduce's best learning rate, lr * weight_decay stays constant."""
    weight_decay = min(0.1, 0.0014 / lr)
    return runner.start(f"--lr={lr}", f"--weight-decay={weight_decay:.3g}", *flags.split())


def loss_of(seeds: Seeds) -> float:
    return math.inf if seeds.diverged() else seeds.mean(SCORE)


def describe(seeds: Seeds) -> str:
    return "diverges" if seeds.diverged() else seeds.mean_and_deviation(SCORE)


def tune(runner: Runner, flags: str) -> tuple[float, Seeds]:
    """Walks along the grid until both neighbours of the best learning rate are worse."""
    tried: dict[int, Seeds] = {}
    best = LEARNING_RATES.index(METHODS[flags])
    while untried := {best - 1, best, best + 1} - tried.keys():
        if not 0 < best < len(LEARNING_RATES) - 1:
            raise SystemExit(f"{flags} does best at an end of the grid; extend LEARNING_RATES")
        tried |= {index: start(runner, flags, LEARNING_RATES[index]) for index in sorted(untried)}
        best = min(tried, key=lambda index: loss_of(tried[index]))
    return LEARNING_RATES[best], tried[best]


def main() -> None:
    runner = Runner(__doc__, ["--config", str(ROOT / "examples/transformer.toml")], "python-docs")
    with ThreadPoolExecutor(len(METHODS)) as searches:
        tuned = dict(zip(METHODS, searches.map(lambda flags: tune(runner, flags), METHODS)))
    alone, allreduce = (loss_of(seeds) for _, seeds in list(tuned.values())[:2])

    print_header("flags", "learning rate", "bits per byte", "share of the gain", "bits sent")
    for flags, (lr, seeds) in tuned.items():
        print_row(
            f"`{flags}`",
            str(lr),
            describe(seeds),
            f"{(alone - loss_of(seeds)) / (alone - allreduce):.1%}",
            f"{seeds.bits_per_parameter():.3g}",
        )
    print()
    print_header("flags", "bits per byte")
    for flags, seeds in [(flags, runner.start(*flags.split())) for flags in ABLATIONS]:
        print_row(f"`{flags}`", describe(seeds))


if __name__ == "__main__":
    main()

"""Runs simulated training jobs for the table scripts, each pinned to one core."""

from __future__ import annotations

import argparse
import json
import math
import os
import queue
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MLP = ("--model", "mlp:64", "--epochs", "3", "--lr", "0.05", "--eval-every", "0")
SEEDS = (1, 2, 3)
DIVERGED = 3


class Seeds:
    """The runs of one setting, one per seed. They may still be running."""

    def __init__(self, runs: list[Future[dict[str, Any]]]) -> None:
        self.runs = runs

    def values(self, key: str) -> list[float]:
        """Returns each run's value for `key`. A run that diverged counts as 0."""
        return [float(run.result()[key] or 0) for run in self.runs]

    def mean(self, key: str) -> float:
        return statistics.mean(self.values(key))

    def mean_and_deviation(self, key: str) -> str:
        return f"{self.mean(key):.3f} ± {statistics.stdev(self.values(key)):.3f}"

    def bits_per_parameter(self) -> float:
        """Returns the bits sent per worker, parameter and step."""
        sizes = map(self.mean, ("workers", "steps", "parameters"))
        return self.mean("bits_sent") / math.prod(sizes)

    def diverged(self) -> bool:
        return any(run.result()["status"] == "diverged" for run in self.runs)


class Runner:
    def __init__(
        self, description: str | None, flags: Sequence[str] = MLP, data: str = "fashion-mnist"
    ) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--gossip", default=str(ROOT / "build/bin/gossip"), help="the program")
        parser.add_argument("--data", default=data, help="the data set")
        parser.add_argument(
            "--keep", help="keep the runs in this folder, and skip those that have finished"
        )
        arguments = parser.parse_args()
        self.command = [arguments.gossip, "train", *flags, "--data", arguments.data]
        self.keep: str | None = arguments.keep
        self.cores: queue.Queue[int] = queue.Queue()
        for core in os.sched_getaffinity(0):
            self.cores.put(core)
        self.pool = ThreadPoolExecutor(self.cores.qsize())

    def start(self, *flags: str) -> Seeds:
        return Seeds([self.pool.submit(self.train, *flags, f"--seed={seed}") for seed in SEEDS])

    def train(self, *flags: str) -> dict[str, Any]:
        """Runs one job on one core, since simulated workers are fastest when they share a core."""
        core = self.cores.get()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                out = Path(
                    self.keep or scratch,
                    ",".join(flag.lstrip("-") for flag in flags).replace("/", "_"),
                )
                summary = out / "summary.json"
                if not summary.exists():
                    command = ["taskset", "-c", str(core), *self.command, *flags]
                    done = subprocess.run(
                        [*command, "--out", out, "--overwrite"], capture_output=True, text=True
                    )
                    if done.returncode not in (0, DIVERGED):
                        raise SystemExit(done.stderr)
                return dict(json.loads(summary.read_text()))
        finally:
            self.cores.put(core)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))

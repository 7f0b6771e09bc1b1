"""What the table scripts share: simulated training runs, one on each core."""

from __future__ import annotations

import argparse
import json
import os
import queue
import statistics
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RUN = ["train", "--model", "mlp:64", "--epochs", "3", "--lr", "0.05", "--eval-every", "0"]
SEEDS = (1, 2, 3)
DIVERGED = 3


class Seeds:
    """One setting's runs, which may still be under way."""

    def __init__(self, runs: list[Future[dict[str, Any]]]) -> None:
        self.runs = runs

    def mean(self, key: str) -> float:
        """A run that diverged counts as 0."""
        return statistics.mean(float(run.result()[key] or 0) for run in self.runs)

    def diverged(self) -> bool:
        return any(run.result()["status"] == "diverged" for run in self.runs)


class Runner:
    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--gossip", default=str(ROOT / "build/bin/gossip"))
        parser.add_argument("--data", default="fashion-mnist")
        arguments = parser.parse_args()
        self.command = [arguments.gossip, *RUN, "--data", arguments.data]
        self.cores: queue.Queue[int] = queue.Queue()
        for core in os.sched_getaffinity(0):
            self.cores.put(core)
        self.pool = ThreadPoolExecutor(self.cores.qsize())

    def start(self, *flags: str) -> Seeds:
        return Seeds([self.pool.submit(self.train, *flags, f"--seed={seed}") for seed in SEEDS])

    def train(self, *flags: str) -> dict[str, Any]:
        """Simulated workers are fastest when they take turns on one core."""
        core = self.cores.get()
        try:
            with tempfile.TemporaryDirectory() as out:
                command = ["taskset", "-c", str(core), *self.command, *flags, "--out", out]
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode not in (0, DIVERGED):
                    raise SystemExit(done.stderr)
                return dict(json.loads(Path(out, "summary.json").read_text()))
        finally:
            self.cores.put(core)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)

"""Runs the programs that are measured."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
TORCH_PYTHON = ROOT / ".torch/bin/python"
PEERS_PYTHON = ROOT / ".peers/bin/python"

Record = dict[str, Any]
Launcher = Sequence[object]
# A table yields its heading and then its rows.
Table = Iterator[list[str]]

TWO_RANKS = ("mpirun", "-n", 2)
UNBOUND = ("mpirun", "--bind-to", "none", "-n")


def slow_link(rate: str, ranks: int = 2) -> Launcher:
    return (ROOT / "scripts/slow-net", ranks, rate, "env", "GLOO_SOCKET_IFNAME=eth0")


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    print(" ".join(words).replace(f"{ROOT}/", ""), file=sys.stderr)
    done = subprocess.run(
        words,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done


def bench(launcher: Launcher, flags: str) -> list[Record]:
    return list(json.loads(run(*launcher, BIN / "gossip-bench", *flags.split(), "--json").stdout))


def _summary_of(*command: object) -> Record:
    """Returns the run's summary, with its metrics under "records" and its "stderr"."""
    with tempfile.TemporaryDirectory() as out:
        stderr = run(*command, "--out", out).stderr
        summary = json.loads(Path(out, "summary.json").read_text())
        lines = Path(out, "metrics.jsonl").read_text().splitlines()
        return {**summary, "records": list(map(json.loads, lines)), "stderr": stderr}


def bytes_sent(result: Record) -> int:
    """Returns what all interfaces sent during a run under scripts/slow-net."""
    return sum(map(int, re.findall(r"sent (\d+) bytes", result["stderr"])))


def train(launcher: Launcher, flags: str, folder: Path = BIN) -> Record:
    # Transfers would continue during an evaluation or a checkpoint, while the clock is stopped.
    without_pauses = ["--checkpoint-every", "never"]
    if "--eval-every" not in flags:
        without_pauses += ["--eval-every", "0"]
    return _summary_of(*launcher, folder / "gossip", "train", *without_pauses, *flags.split())


def _pytorch(
    launcher: Launcher, script: str, folder: str, python: Path = TORCH_PYTHON
) -> list[object]:
    path = ROOT / "bench/pytorch" / script
    return [*launcher, python, "-B", path, "--rendezvous", Path(folder, "rendezvous")]


def train_with_ddp(launcher: Launcher, flags: str) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        return _summary_of(*_pytorch(launcher, "ddp.py", folder), *flags.split())


def train_gpt(launcher: Launcher, script: str, flags: str) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        return _summary_of(*_pytorch(launcher, script, folder, PEERS_PYTHON), *flags.split())


def pytorch_steps(launcher: Launcher) -> list[Record]:
    with tempfile.TemporaryDirectory() as folder:
        return list(json.loads(run(*_pytorch(launcher, "steps.py", folder)).stdout))


def only(records: list[Record], **wanted: object) -> Record:
    (found,) = (record for record in records if wanted.items() <= record.items())
    return found

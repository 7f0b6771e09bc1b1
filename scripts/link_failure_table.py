#!/usr/bin/env python3
"""Prints the table in docs/graphs.md: consensus and accuracy by link failure probability."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from pinned_runs import SEEDS, Runner, print_header, print_row

TOPOLOGIES = ("exponential", "equitopo", "hypercube", "ring")
PROBABILITIES = (0, 0.1, 0.3, 0.5)


def rounds_to_consensus(program: str, *flags: str) -> float:
    limits = ("--dimension=100", "--rounds=10000", "--tolerance=1e-8")
    rounds = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            command = (program, "consensus", *flags, *limits, f"--seed={seed}", "--out", out)
            subprocess.run(command, check=True, capture_output=True)
            rounds.append(json.loads(Path(out, "summary.json").read_text())["rounds"])
    return float(statistics.mean(rounds))


def main() -> None:
    runner = Runner(__doc__, ("--model", "mlp:64", "--epochs", "1", "--eval-every", "0"))
    print_header("`--topology`", *(f"P = {probability}" for probability in PROBABILITIES))
    for topology in TOPOLOGIES:
        cells = []
        for probability in PROBABILITIES:
            flags = ("--workers=16", f"--topology={topology}:drop={probability}")
            seeds = runner.start(*flags, "--partition=dirichlet:0.1")
            rounds = rounds_to_consensus(runner.command[0], *flags)
            accuracy = "diverges" if seeds.diverged() else f"{seeds.mean('test_accuracy'):.1%}"
            cells.append(f"{rounds:.0f}; {accuracy}")
        print_row(f"`{topology}`", *cells)


if __name__ == "__main__":
    main()

"""Measures the table of the Python optimizers' steps, beside those of PyTorch's fused ones."""

from __future__ import annotations

import json

from programs import PEERS_PYTHON, ROOT, TWO_RANKS, Table, only, run

# The label of each case of the benchmark.
CASES = {
    "sgd": "`SGD` with `sgp`, 300 tensors of 256, persistent gradients",
    "sgd-fresh": "the same, with new gradient tensors in each step",
    "adamw": "`AdamW` with `choco/int4`, GPT-2 size",
    "adamw-outer": "the same, with an outer optimizer at H = 20",
}


def optimizer_step() -> Table:
    yield ["step", "ms", "PyTorch's ms", "ratio"]
    script = ROOT / "bench/pytorch/optimizer_step.py"
    records = json.loads(run(*TWO_RANKS, PEERS_PYTHON, "-B", script, "--elements", 256).stdout)
    for case, label in CASES.items():
        record = only(records, case=case)
        digits = 3 if record["pytorch_ms"] < 10 else 0
        times = (f"{record[key]:.{digits}f}" for key in ("ms", "pytorch_ms"))
        yield [label, *times, f"{record['ratio']:.2f}"]

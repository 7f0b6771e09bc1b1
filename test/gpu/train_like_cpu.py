"""train_like_cpu.py COMMAND...: trains on the GPU and on the CPU, and compares the accuracies."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TOLERANCE = 0.015


def summary_on(device: str) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        if subprocess.call([*sys.argv[1:], "--device", device, "--out", str(folder)]) != 0:
            sys.exit(f"training with --device {device} failed")
        summary = json.loads((folder / "summary.json").read_text())
    if device not in summary["hardware"]["device"]:
        sys.exit(f"--device {device} trained on {summary['hardware']['device']}")
    return summary


gpu, cpu = summary_on("cuda"), summary_on("cpu")
row = {"method": f"{gpu['algorithm']}/{gpu['compressor']}", "steps": gpu["steps"]}
print(json.dumps({**row, "cuda": gpu["test_accuracy"], "cpu": cpu["test_accuracy"]}))
if not abs(gpu["test_accuracy"] - cpu["test_accuracy"]) <= TOLERANCE:
    sys.exit(f"the accuracies differ by more than {TOLERANCE}")

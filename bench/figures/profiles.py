"""Measures where the time of a step goes, by sampling both ranks with perf."""

from __future__ import annotations

import re
import tempfile
from collections import Counter
from pathlib import Path

from programs import BIN, TWO_RANKS, Table, run

# Each size has a number of steps that takes much longer than the start-up.
SIZES = {"ResNet-50": ("resnet50", 100), "ResNet-20": ("resnet20", 6000)}
COMPRESSORS = ("topk:0.01", "sign", "int2", "int4", "rotated-sign", "qsgd:4")
# A function belongs to the first part whose pattern is in its name.
PARTS = {
    "local step": r"sgd_step|local_step|::largest_magnitude$",
    "decoding": r"Decoder|TopkIndices|::add_(ints|codes|signs|levels|with_)|transform_signs",
    "mixing": r"add_flow",
    "encoding": r"gossip::(compressors|simd)::",
    "prefetching and dispatch": r"gossip::cpu::",
    "MPI, waiting and the rest": r"",
}


def _samples(model: str, steps: int, compressor: str) -> Counter[str]:
    # Unlike `step`, this benchmark runs no baseline beside the method.
    flags = f"scaling --model {model} --steps {steps} --method choco/{compressor}".split()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "perf.data")
        run(
            "perf",
            "record",
            "-e",
            "cpu-clock",
            "-o",
            data,
            *TWO_RANKS,
            BIN / "gossip-bench",
            *flags,
        )
        steady_state = ("--time", "40%-90%")
        report = run("perf", "report", "-i", data, *steady_state, "-F", "sample,symbol").stdout
    samples: Counter[str] = Counter()
    for count, function in re.findall(r"^ *(\d+) +\[.\] (.*?) *$", report, re.MULTILINE):
        part = next(part for part, pattern in PARTS.items() if re.search(pattern, function))
        samples[part] += int(count)
    return samples


def profile() -> Table:
    yield ["size", "compressor", *PARTS]
    for size, (model, steps) in SIZES.items():
        for compressor in COMPRESSORS:
            samples = _samples(model, steps, compressor)
            shares = (f"{samples[part] / samples.total():.0%}" for part in PARTS)
            yield [size, f"`{compressor}`", *shares]

"""Measures the tables for single steps, with ranks that communicate through shared memory."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Iterable
from pathlib import Path

from programs import TWO_RANKS, UNBOUND, Record, Table, bench, only, pytorch_steps

STEPS = {"resnet20": 800, "resnet50": 16}
REPEATS = 3
# Each method has the names of its closest counterparts in bench/pytorch/steps.py.
METHODS = {
    "allreduce": ("ddp/none",),
    "sgp": ("sgp",),
    "sgp/fp16": ("ddp/fp16",),
    "choco/none": (),
    "choco/topk:0.01": ("choco/topk:0.01", "ddp/powersgd"),
    "choco/randk:0.01": ("choco/randk:0.01",),
    "choco/sign": ("choco/sign",),
    "choco/qsgd:4": ("choco/qsgd:4",),
    "choco/rotated-sign": (),
    "choco/int2": (),
    "choco/int4": (),
    "choco/int8": (),
}
# Each of Highway's instruction sets has the flag that a processor needs for it.
INSTRUCTION_SETS = {"AVX3": "avx512bw", "AVX2": "avx2", "SSE4": "sse4_2"}


def _step(model: str, methods: Iterable[str], flags: str = "") -> list[Record]:
    chosen = f"--model {model} --steps {STEPS[model]} --method {' '.join(methods)}"
    return bench(TWO_RANKS, f"step --no-blocking {chosen} {flags}")


@functools.cache
def _repeated_steps(model: str) -> list[list[Record]]:
    return [_step(model, METHODS) for _ in range(REPEATS)]


@functools.cache
def _pytorch_steps() -> list[Record]:
    return pytorch_steps(TWO_RANKS)


def _step_table(model: str, baseline: str, digits: int) -> Table:
    """The ratios are taken within each run, and the table has their medians."""
    yield ["method", "ms", "ratio", "limit", "Mbit", "fastest on PyTorch", "its ms", "times ours"]
    runs = _repeated_steps(model)
    base = statistics.median(record[baseline] for run in runs for record in run)
    yield ["the baseline", f"{base:.{digits}f}", "1", *[""] * 5]
    for method, counterparts in METHODS.items():
        records = [only(run, method=method) for run in runs]
        ours = statistics.median(record["median_ms"] for record in records)
        row = [f"`{method}`", f"{ours:.{digits}f}"]
        for key in ("median_ms", "limit_ms"):
            ratios = [record[key] / record[baseline] for record in records if record[key]]
            row.append(f"{statistics.median(ratios):.2f}" if ratios else "")
        row.append(f"{records[0]['bits_per_step'] / 1e6:.1f}")
        times = [
            (only(_pytorch_steps(), model=model, method=name)["median_ms"], name)
            for name in counterparts
        ]
        if times:
            theirs, name = min(times)
            yield [*row, f"`{name}`", f"{theirs:.1f}", f"{theirs / ours:.1f}"]
        else:
            yield [*row, "", "", ""]


def step() -> Table:
    return _step_table("resnet50", "plain_loop_ms", 1)


def step_in_cache() -> Table:
    return _step_table("resnet20", "local_sgd_ms", 3)


def step_instruction_sets() -> Table:
    flags = Path("/proc/cpuinfo").read_text().split()
    # The tables above have the best one.
    _, *others = (name for name, flag in INSTRUCTION_SETS.items() if flag in flags)
    sizes = (("resnet50", "ResNet-50", "plain_loop_ms"), ("resnet20", "ResNet-20", "local_sgd_ms"))
    methods = [method for method in METHODS if method.startswith("choco/") or method == "sgp"]
    yield ["instruction set", "size", *(f"`{method.split('/')[-1]}`" for method in methods)]
    for name in others:
        for model, size, baseline in sizes:
            records = _step(model, methods, f"--instruction-set {name}")
            yield [name, size, *(f"{r['median_ms'] / r[baseline]:.2f}" for r in records)]


def gradients() -> Table:
    yield [
        "gradients",
        "ResNet-20: ratio",
        "90th percentile",
        "ResNet-50: ratio",
        "90th percentile",
    ]
    for kind in ("heavy-tailed", "equal", "jumping"):
        row = [f"`{kind}`"]
        for model in STEPS:
            flags = f"--model {model} --method choco/topk:0.01 --gradients {kind}"
            (result,) = bench(TWO_RANKS, f"step --no-blocking {flags}")
            row += [
                f"{result[key] / result['local_sgd_ms']:.2f}" for key in ("median_ms", "p90_ms")
            ]
        yield row


def kernels() -> Table:
    yield ["kernel", "ms", "GB/s", "of a copy's speed"]
    for row in bench(TWO_RANKS, "kernels"):
        figures = f"{row['median_ms']:.1f} {row['gigabytes_per_second']:.1f} {row['of_copy']:.2f}"
        yield [row["kernel"], *figures.split()]


def threads() -> Table:
    yield ["method", "ResNet-50: ms with 1 thread", "gain with 2", "one tensor: ms", "gain with 2"]
    runs = [bench((*UNBOUND, 1), "threads --steps 16") for _ in range(REPEATS)]
    for method in dict.fromkeys(record["method"] for record in runs[0]):
        row = [f"`{method}`"]
        for model in dict.fromkeys(record["model"] for record in runs[0]):
            records = [only(run, method=method, model=model) for run in runs]
            row.append(f"{statistics.median(record['one_thread_ms'] for record in records):.1f}")
            row.append(f"{statistics.median(record['gain'] for record in records):.2f}")
        yield row


def sizes() -> Table:
    yield ["model", "method", "time", "memory", "bytes per parameter"]
    for result in bench(TWO_RANKS, "scaling"):
        keys = ("time_ratio", "memory_ratio", "host_bytes_per_parameter")
        yield [
            f"`{result['model']}`",
            f"`{result['method']}`",
            *(f"{result[key]:.2f}" for key in keys),
        ]


TABLES = (step, step_in_cache, step_instruction_sets, gradients, kernels, threads, sizes)

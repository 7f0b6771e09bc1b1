"""Measures each method's peak memory at GPT-2 size, beside what describe() says."""

from __future__ import annotations

from programs import TWO_RANKS, Table, bench


def memory() -> Table:
    yield ["method", "stepping, MiB", "stated", "with evaluation and saving, MiB", "stated"]
    for row in bench(TWO_RANKS, "memory"):
        columns = ("step_mib", "stated_step_mib", "peak_mib", "stated_peak_mib")
        yield [f"`{row['method']}`", *(f"{row[column]:.0f}" for column in columns)]

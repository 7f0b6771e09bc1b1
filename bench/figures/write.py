"""Measures the tables of docs/performance.md, and writes each below its marker comment."""

from __future__ import annotations

import argparse
import os
import re
from pathlib import Path

import failures
import links
import memory
import optimizer_step
import profiles
import simulator_cost
import steps
import time_to_loss
import training
from programs import ROOT, TORCH_PYTHON, Table, bench, run

PAGE = ROOT / "docs/performance.md"


def machine() -> Table:
    yield ["processor", "cores", "kernels", "compiler", "MPI", "PyTorch"]
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    yield [
        processor[1] if processor else "",
        str(len(os.sched_getaffinity(0))),
        bench((), "kernels --model flat:1000 --steps 1")[0]["device"],
        run("c++", "--version").stdout.splitlines()[0],
        run("mpirun", "--version").stdout.splitlines()[0],
        run(TORCH_PYTHON, "-c", "import torch; print(torch.__version__)").stdout.strip(),
    ]


TABLES = {
    measure.__name__: measure
    for measure in (
        machine,
        *time_to_loss.TABLES,
        *steps.TABLES,
        profiles.profile,
        optimizer_step.optimizer_step,
        memory.memory,
        *(links.link, links.transports, links.simulator, links.workers),
        simulator_cost.simulator_cost,
        *failures.TABLES,
        *(training.samples, training.time_to_accuracy, training.accuracy),
    )
}


def with_table(page: str, name: str, table: Table) -> str:
    place = re.search(rf"^<!-- {name} -->\n((?:\|.*\n)*)", page, re.MULTILINE)
    if place is None:
        raise SystemExit(f"{PAGE} has no line <!-- {name} -->; put it back above that table")
    heading, *rows = table
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
    print(lines, flush=True)
    return page[: place.start(1)] + lines + page[place.end(1) :]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument(
        "tables", nargs="*", help=f"the tables to measure (default: all): {', '.join(TABLES)}"
    )
    names = parser.parse_args().tables or list(TABLES)
    if unknown := [name for name in names if name not in TABLES]:
        parser.error(f"there is no table '{unknown[0]}'; the tables are {', '.join(TABLES)}")
    # A name also selects the tables that belong to it, as time_to_loss_runs does to time_to_loss.
    for name in (table for table in TABLES if any(f"{table}_".startswith(f"{n}_") for n in names)):
        PAGE.write_text(with_table(PAGE.read_text(), name, TABLES[name]()))


if __name__ == "__main__":
    main()

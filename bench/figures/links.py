"""Measures the tables for slow links, both between network namespaces and simulated."""

from __future__ import annotations

import json
import statistics

from programs import PEERS_PYTHON, ROOT, Table, bench, bytes_sent, only, run, slow_link, train


def link() -> Table:
    yield ["what", "measured", "against", "ratio"]

    results = [bench(slow_link("100mbit"), "overlap")[0] for _ in range(5)]
    ratios = [result["over_transfer"] for result in results]
    print(f"the overlapped steps' ratios: {ratios}", flush=True)
    result = only(results, over_transfer=statistics.median(ratios))
    transfer = f"{result['transfer_ms']:.0f} ms each of compute and transfer"
    for name, key in (("an overlapped", "mean_ms"), ("a blocking", "blocking_ms")):
        ratio = result[key] / result["transfer_ms"]
        yield [f"{name} `sgp` step, 100 Mbit/s", f"{result[key]:.0f} ms", transfer, f"{ratio:.2f}"]

    (result,) = bench(
        slow_link("400mbit"), "step --model flat:10000000 --method allreduce --steps 4"
    )
    step, bound = result["median_ms"], 1e3 * 8 * 40e6 / 400e6
    name = "an `allreduce` step of 40 MB, 400 Mbit/s"
    yield [name, f"{step:.0f} ms", f"the ring's bound, {bound:.0f} ms", f"{step / bound:.2f}"]

    result = train(slow_link("1gbit"), "--steps 200")
    counted = 8 * bytes_sent(result)
    yield [
        "`bits_sent` of 200 dense steps",
        f"{result['bits_sent'] / 1e6:.0f} Mbit",
        f"the interfaces' {counted / 1e6:.0f} Mbit",
        f"{result['bits_sent'] / counted:.3f}",
    ]


def transports() -> Table:
    yield ["method", "compute, ms", "step on MPI, ms", "step on Gloo, ms", "ratio"]
    launcher = (*slow_link("100mbit"), "MASTER_ADDR=10.77.0.1")
    output = run(*launcher, PEERS_PYTHON, "-B", ROOT / "bench/pytorch/transports.py").stdout
    for row in json.loads(output):
        times = (f"{row[key]:.1f}" for key in ("compute_ms", "mpi_ms", "gloo_ms"))
        yield [row["method"], *times, f"{row['gloo_ms'] / row['mpi_ms']:.2f}"]


def simulator() -> Table:
    yield ["flags", "real seconds", "simulated seconds"]
    for flags in (
        "--steps 40",
        "--steps 600 --compressor sign --topology ring",
        "--steps 30 --compute-time 50ms --algorithm allreduce",
    ):
        runs = train(slow_link("100mbit"), flags), train((), f"{flags} --workers 2 --link 100mbit")
        yield [f"`{flags}`", *(f"{result['seconds']:.2f}" for result in runs)]


def workers() -> Table:
    methods = {
        "allreduce": "--algorithm allreduce --steps 2",
        "sgp": "--algorithm sgp --steps 20",
        "choco/sign": "--compressor sign --consensus-stepsize 0.3 --steps 20",
    }
    yield ["workers", *(f"`{name}`: simulated ms" for name in methods)]
    cluster = "--model logistic --link 10mbit:latency=100us --compute-time 20ms"
    for count in (4, 16, 64, 256, 1024):
        runs = [train((), f"{cluster} --workers {count} {flags}") for flags in methods.values()]
        yield [str(count), *(f"{1e3 * result['seconds'] / result['steps']:.1f}" for result in runs)]

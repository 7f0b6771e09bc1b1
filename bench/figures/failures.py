"""Measures how soon a job steps again after a failure, and what continuing costs without one."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from programs import PEERS_PYTHON, ROOT, Table, train

ULFM_BIN = ROOT / "build-ulfm/bin"
RANKS = 4
TIMEOUT = 5  # mlp_torchft.py has the same.
OVER_TCP = ("env", "OMPI_MCA_btl=tcp,self", "OMPI_MCA_btl_tcp_if_include=lo")
METHODS = (
    "--algorithm sgp",
    "--algorithm allreduce",
    "--compressor int4",
    "--compressor int4 --local-steps 20 --outer-optimizer nesterov",
)


def wait_for(condition: Callable[[], bool], seconds: float = 200) -> float:
    """Returns the seconds until the condition holds."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > seconds:
            raise SystemExit(f"the job has not recovered after {seconds} s")
        time.sleep(0.005)
    return time.monotonic() - start


@contextlib.contextmanager
def started(*command: object, log: Path) -> Iterator[int]:
    with log.open("w") as output:
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.DEVNULL, env=environment
        )
    try:
        yield process.pid
    finally:
        process.terminate()
        process.send_signal(signal.SIGCONT)
        process.wait()


def process_of(rank: int, parent: int) -> int | None:
    if f"OMPI_COMM_WORLD_RANK={rank}\0" in Path(f"/proc/{parent}/environ").read_text():
        return parent
    children = (c.read_text().split() for c in Path(f"/proc/{parent}/task").glob("*/children"))
    return next(filter(None, (process_of(rank, int(c)) for each in children for c in each)), None)


def last_logged_step(metrics: Path) -> int:
    lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
    return int(json.loads(lines[-1])["step"]) if lines else 0


def pause_of_gossip(method: str, victim: int, number: int) -> float:
    """The pause ends when metrics.jsonl has the step after the one that reported the failure."""
    launch = f"launch -n {RANKS} --on-failure continue --failure-timeout {TIMEOUT} -- gossip train"
    flags = f"--steps 1000000 --eval-every 0 --checkpoint-every never --log-every 1 {method}"
    with tempfile.TemporaryDirectory() as folder:
        metrics = Path(folder, "metrics.jsonl")
        command = (*OVER_TCP, ULFM_BIN / "gossip", *launch.split(), *flags.split(), "--out", folder)
        with started(*command, log=Path(folder, "log")) as job:
            wait_for(lambda: last_logged_step(metrics) > 100)
            os.kill(process_of(victim, job) or sys.exit(f"there is no rank {victim}"), number)
            start, last = time.monotonic(), last_logged_step(metrics) + 100
            seen = [(0.0, 0)]
            while seen[-1][1] < last:
                wait_for(lambda: last_logged_step(metrics) > seen[-1][1])
                seen.append((time.monotonic() - start, last_logged_step(metrics)))
        (failure,) = json.loads(Path(folder, "summary.json").read_text())["failures"]
        return next(seconds for seconds, step in seen if step > failure["step"])


def pause_of_torchft(victim: int, number: int) -> float:
    """The pause ends when a survivor has committed its second step without the victim."""
    script = (PEERS_PYTHON, "-B", ROOT / "bench/pytorch/mlp_torchft.py")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        private = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
        logs = [Path(folder, str(replica)) for replica in range(RANKS + 1)]
        server = stack.enter_context(started(*private, *script, "--lighthouse", log=logs[-1]))
        wait_for(lambda: logs[-1].read_text() != "")
        inside = ("nsenter", f"--net=/proc/{server}/ns/net")
        replicas = [
            stack.enter_context(started(*inside, *script, "--replica", replica, log=logs[replica]))
            for replica in range(RANKS)
        ]
        survivor = logs[(victim + 1) % RANKS]
        wait_for(lambda: survivor.read_text().endswith(f"{RANKS}\n" * 50))
        os.kill(replicas[victim], number)
        return wait_for(lambda: survivor.read_text().endswith(f"{RANKS - 1}\n" * 2))


def failures() -> Table:
    yield [
        "trainer",
        "after a kill: median seconds",
        "longest",
        "after a freeze: median",
        "longest",
    ]
    trainers: dict[str, Callable[[int, int], float]] = {
        f"`gossip train {method}`": functools.partial(pause_of_gossip, method) for method in METHODS
    }
    for name, pause in {**trainers, "torchft 0.2.0": pause_of_torchft}.items():
        row = [name]
        for number in (signal.SIGKILL, signal.SIGSTOP):
            seconds = [pause(victim, number) for victim in range(RANKS)]
            row += [f"{statistics.median(seconds):.2f}", f"{max(seconds):.2f}"]
        yield row


def failures_overhead() -> Table:
    yield ["flags", "`stop`: ms per step", "`continue`: ms per step", "ratio", "its quartiles"]
    steps, pairs = 1000, 15
    mpirun = (*OVER_TCP, ULFM_BIN / "mpirun", "--bind-to", "none", "-n", 2, "--mca", "pml", "ob1")

    def step_ms(method: str, action: str, *ulfm: str) -> float:
        flags = f"--steps {steps} {method} --on-failure {action}"
        return float(1e3 * train((*mpirun, *ulfm), flags, ULFM_BIN)["seconds"] / steps)

    for method in (METHODS[0], METHODS[-1]):
        times = [
            (step_ms(method, "stop"), step_ms(method, "continue", "--with-ft", "ulfm"))
            for _ in range(pairs)
        ]
        low, ratio, high = statistics.quantiles(after / before for before, after in times)
        medians = [f"{statistics.median(each):.3f}" for each in zip(*times)]
        yield [f"`{method}`", *medians, f"{ratio:.3f}", f"{low:.2f} to {high:.2f}"]


def failures_accuracy() -> Table:
    yield ["flags", "undisturbed", "after losing 2 of 8"]
    for method in METHODS:
        row = [f"`{method}`"]
        for injected in ("none", "0@300,5@700"):
            flags = f"--workers 8 --on-failure continue {method} --fail {injected} --seed"
            runs = [100 * train((), f"{flags} {seed}")["test_accuracy"] for seed in (1, 2, 3)]
            row.append(f"{statistics.mean(runs):.2f} ± {statistics.stdev(runs):.2f}")
        yield row


TABLES = (failures, failures_overhead, failures_accuracy)

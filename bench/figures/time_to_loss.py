"""Measures the time that a small GPT needs to reach a fixed held-out loss on slow links."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from statistics import fmean, stdev

from matplotlib.figure import Figure
from programs import ROOT, Record, Table, bytes_sent, train
from trainers import (
    ALONE,
    DDP,
    DECENT_DP,
    GOSSIP_TORCH,
    GOSSIP_TRAIN,
    POWERSGD,
    RECIPE,
    SEEDS,
    TARGET,
    TORCHFT,
    WORKERS,
    Settings,
    Trainer,
    cached,
    model_flag,
)
from tuning import shortest, tuned

LINKS = {"10mbit": "10 Mbit/s", "100mbit": "100 Mbit/s", "1gbit": "1000 Mbit/s"}
TRAINERS = (GOSSIP_TRAIN, GOSSIP_TORCH, TORCHFT, POWERSGD, DDP, DECENT_DP, ALONE)
COLOURS = ("#0072b2", "#56b4e9", "#d55e00", "#e69f00", "#cc79a7", "#009e73", "#777777")
PROBE_STEPS = 100
REPEATED_BELOW_SECONDS = 45
DOCS = "/usr/share/doc/python3.11/html/_sources"
# Every worker is evaluated, so the simulated runs hold out only one short page.
SIMULATED = (
    f"{model_flag(32)} --data {DOCS}/library --test-data {DOCS}/tutorial/errors.rst.txt {RECIPE} "
    "--steps 200 --lr 0.007 --warmup-steps 40 --local-steps 20 "
    "--outer-optimizer nesterov:momentum=0.7 --link 10mbit:latency=1ms --compute-time 5ms"
)
PLOT = ROOT / "docs/images/time-to-loss.png"


def _probe(trainer: Trainer, settings: Settings, link: str) -> float:
    """Estimates a run's seconds from the faster of two short ones, as one may be disturbed."""
    probes = (trainer.run(settings | {"steps": PROBE_STEPS}, link, seed) for seed in SEEDS[:2])
    return float(min(probe["seconds"] for probe in probes) * settings["steps"] / PROBE_STEPS)


@functools.cache
def _fastest(trainer: Trainer, link: str) -> Settings:
    """Chooses a variant by timing its first steps on the link."""
    if trainer is GOSSIP_TORCH:
        return _fastest(GOSSIP_TRAIN, link)
    variants = tuned(trainer)
    if index := list(LINKS).index(link):
        # A faster link only favours the variants that need fewer steps.
        most = _fastest(trainer, list(LINKS)[index - 1])["steps"]
        variants = [settings for settings in variants if settings["steps"] <= most]
    # Decent-DP's variants send the same bytes, and a probe of them would take minutes.
    if len(variants) == 1 or trainer is DECENT_DP:
        return min(variants, key=lambda settings: int(settings["steps"]))
    return min(variants, key=lambda settings: _probe(trainer, settings, link))


def _chosen(trainer: Trainer, link: str) -> Settings:
    """The tuning favours its own seed, so this finds the fastest variant's length on all seeds."""
    return shortest(trainer, _fastest(trainer, link), SEEDS)


def _timed(trainer: Trainer, link: str) -> Record:
    """Returns the run with the median time, or the only one if a run takes long."""
    # One worker sends nothing, so the same runs serve for every link.
    run = functools.partial(
        trainer.run, _chosen(trainer, link), "1gbit" if trainer is ALONE else link
    )
    seeds = SEEDS if run(SEEDS[0])["seconds"] < REPEATED_BELOW_SECONDS else SEEDS[:1]
    return sorted(map(run, seeds), key=lambda result: float(result["seconds"]))[len(seeds) // 2]


def _mean_curve(trainer: Trainer, settings: Settings) -> dict[int, float]:
    """Returns bits per byte by step. These runs repeat the timed one, which thus never pauses."""
    losses = defaultdict(list)
    for seed in SEEDS:
        for record in trainer.run(settings, seed=seed, curve=True)["records"]:
            if record["type"] == "evaluation":
                losses[record["step"]].append(record["loss"] / math.log(2))
    return {step: fmean(values) for step, values in losses.items()}


def _plot(link: str) -> None:
    figure = Figure(figsize=(8, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    for trainer, colour in zip(TRAINERS, COLOURS):
        timed = _timed(trainer, link)
        seconds = {record["step"]: record["seconds"] for record in timed["records"]}
        curve = _mean_curve(trainer, _chosen(trainer, link))
        axes.plot(
            [seconds[step] for step in curve],
            list(curve.values()),
            color=colour,
            linestyle="--" if trainer is ALONE else "-",
            marker="o",
            markevery=[-1],
            label=f"{trainer.name.strip('`')}: {timed['seconds']:.0f} s",
        )
    axes.axhline(TARGET, color="black", linewidth=0.8, linestyle=":")
    axes.annotate("target", (0.01, TARGET), xycoords=("axes fraction", "data"), va="bottom")
    axes.set(
        title=f"A GPT of 250,000 parameters on {WORKERS} workers with links of {LINKS[link]}",
        xlabel="seconds of training",
        ylabel="held-out loss, bits per byte",
        xscale="log",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(PLOT)


def time_to_loss() -> Table:
    yield ["trainer", *(cell for name in LINKS.values() for cell in (f"{name}: seconds", "ratio"))]
    for trainer in TRAINERS:
        row = [trainer.name]
        for link in LINKS:
            seconds, ours = (_timed(each, link)["seconds"] for each in (trainer, GOSSIP_TRAIN))
            row += [f"{seconds:.1f}", f"{seconds / ours:.2f}"]
        yield row
    _plot("10mbit")


def _flags_cell(trainer: Trainer, settings: Settings) -> str:
    return f"`{trainer.spell({key: settings[key] for key in settings if key != 'steps'})}`"


def time_to_loss_runs() -> Table:
    yield ["trainer", "link", "flags", "steps", "bits per byte", "MB sent per worker"]
    for trainer in TRAINERS[:-1]:
        for link, name in LINKS.items():
            settings = _chosen(trainer, link)
            losses = trainer.losses(settings)
            yield [
                *(trainer.name, name, _flags_cell(trainer, settings), str(settings["steps"])),
                f"{fmean(losses):.3f} ± {stdev(losses):.3f}",
                f"{bytes_sent(_timed(trainer, link)) / WORKERS / 1e6:.1f}",
            ]


def time_to_loss_variants() -> Table:
    yield ["trainer", "flags", "steps to the target with seed 1"]
    for trainer in TRAINERS:
        for settings in () if trainer is GOSSIP_TORCH else tuned(trainer):
            yield [trainer.name, _flags_cell(trainer, settings), str(settings["steps"])]


def time_to_loss_simulated() -> Table:
    methods = {"DiLoCo": "--algorithm allreduce", "`int4` gossip": "--compressor int4"}
    columns = ("simulated seconds", "bits sent", "bits per byte")
    yield [
        "workers",
        *(cell for name in methods for cell in (f"{name}: {columns[0]}", *columns[1:])),
    ]
    for workers in (8, 16, 32, 64, 128, 256):
        row = [str(workers)]
        for method in methods.values():
            flags = f"{SIMULATED} --workers {workers} {method}"
            result = cached(flags, functools.partial(train, (), flags))
            bits = result["bits_sent"] / (workers * result["parameters"] * result["steps"])
            row += [
                f"{result['seconds']:.2f}",
                f"{bits:.2f}",
                f"{result['test_bits_per_byte']:.3f}",
            ]
        yield row


TABLES = (time_to_loss, time_to_loss_runs, time_to_loss_variants, time_to_loss_simulated)

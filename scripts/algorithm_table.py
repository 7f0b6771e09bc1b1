#!/usr/bin/env python3
"""Prints the measured columns of the table in docs/algorithms.md."""

from pinned_runs import Runner, print_header, print_row

SETTINGS = (
    "allreduce",
    "allreduce --compressor fp16",
    "sgp --topology exponential",
    "dpsgd --topology ring",
    "dpsgd --topology ring --quasi-global",
    "choco --topology ring --compressor sign",
    "dcd --topology ring --compressor qsgd:8",
    "ecd --topology ring --compressor qsgd:16",
    "deep-squeeze --topology ring --compressor sign",
    "ef-allreduce --compressor sign",
    "dgc --compressor topk:0.01",
    "adpsgd --topology bipartite-exponential",
    "d2 --topology ring",
    "gradient-tracking --topology ring",
    "relay-sum --topology chain",
    "motef --topology ring --compressor int2 --momentum 0 --lr 0.5",
)
PARTITIONS = ("iid", "dirichlet:0.1")


def main() -> None:
    runner = Runner(__doc__)
    print_header("run", *(f"`{partition}`" for partition in PARTITIONS), "Gbit")
    for setting in SETTINGS:
        flags = ("--workers", "8", "--algorithm", *setting.split())
        runs = [runner.start(*flags, "--partition", partition) for partition in PARTITIONS]
        accuracies = (
            "diverges" if seeds.diverged() else f"{100 * seeds.mean('test_accuracy'):.1f}"
            for seeds in runs
        )
        print_row(f"`{setting}`", *accuracies, f"{runs[0].mean('bits_sent') / 1e9:.3g}")


if __name__ == "__main__":
    main()

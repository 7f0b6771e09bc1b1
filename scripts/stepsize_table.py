#!/usr/bin/env python3
"""Prints the table in docs/stepsize.md: `auto` against the best consensus step size of a grid."""

from pinned_runs import ROOT, Runner, print_header, print_row

GRAPHS = {
    "ring": ("ring", 8),
    "torus": ("torus", 9),
    "exponential": ("exponential", 8),
    "hypercube": ("hypercube", 8),
    "irregular": (f"file:{ROOT}/test/data/irregular.edges:directed", 8),
}
GRIDS = {
    "topk:0.1": (0.1, 0.2, 0.3, 0.45, 0.7, 1),
    "topk:0.01": (0.01, 0.02, 0.04, 0.07, 0.12, 0.2),
    "randk:0.1": (0.03, 0.06, 0.1, 0.15, 0.25),
    "sign": (0.05, 0.1, 0.2, 0.45, 0.7, 1),
    "qsgd:4": (0.03, 0.06, 0.12, 0.25, 0.5),
}


def main() -> None:
    runner = Runner(__doc__)
    print_header("graph", "compressor", "`auto`", "accuracy", "best of grid", "accuracy", "behind")
    for graph, (topology, workers) in GRAPHS.items():
        for compressor, grid in GRIDS.items():
            flags = (f"--topology={topology}", f"--workers={workers}", f"--compressor={compressor}")
            runs = [runner.start(*flags, f"--consensus-stepsize={g}") for g in ("auto", *grid)]
            auto, *others = (
                (100 * seeds.mean("test_accuracy"), seeds.runs[0].result()["consensus_stepsize"])
                for seeds in runs
            )
            best = max(others)
            print_row(
                *(graph, f"`{compressor}`", f"{auto[1]:.3g}", f"{auto[0]:.2f}"),
                *(f"{best[1]:.3g}", f"{best[0]:.2f}", f"{best[0] - auto[0]:.2f}"),
            )


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prints the outer optimizer's table in docs/slow-links.md."""

from __future__ import annotations

from pinned_runs import ROOT, Runner, print_header, print_row

TUNED_FOR_DILOCO = "--lr=0.01 --weight-decay=0.1"
# The first row is DiLoCo.
METHODS = (
    "--algorithm allreduce --compressor none --outer-optimizer nesterov",
    "--compressor int4 --outer-optimizer nesterov",
    "--compressor int2 --outer-optimizer nesterov",
    "--compressor rotated-sign --outer-optimizer nesterov",
    "--compressor rotated-sign --consensus-stepsize 0.8 --outer-optimizer nesterov:rounds=4",
    "--compressor int4 --outer-optimizer nesterov:fragments=4:delay=3",
    "--compressor int4 --topology ring --outer-optimizer nesterov",
    "--algorithm allreduce --compressor none --lr=0.014 --weight-decay=0.1",
)
SCORE = "test_bits_per_byte"


def main() -> None:
    common = ["--config", str(ROOT / "examples/transformer.toml"), "--local-steps=20"]
    runner = Runner(__doc__, common, "python-docs")
    rows = {
        flags: runner.start(*(flags if "--lr" in flags else f"{TUNED_FOR_DILOCO} {flags}").split())
        for flags in METHODS
    }
    diloco = rows[METHODS[0]].mean(SCORE)
    print_header("flags", "bits per byte", "above DiLoCo", "bits sent")
    for flags, seeds in rows.items():
        if seeds.diverged():
            raise SystemExit(f"a run with {flags} has diverged")
        print_row(
            f"`{flags}`",
            seeds.mean_and_deviation(SCORE),
            f"{seeds.mean(SCORE) / diloco - 1:+.1%}",
            f"{seeds.bits_per_parameter():.3g}",
        )


if __name__ == "__main__":
    main()

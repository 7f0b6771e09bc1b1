"""Writes a run folder, so that `gossip report` can compare a PyTorch run with ours."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

Record = dict[str, Any]


def refuse_existing(parser: argparse.ArgumentParser, folder: Path) -> None:
    if (folder / "config.toml").exists():
        parser.error(f"{folder} already holds a run; give another folder")


def write(
    folder: Path,
    compressor: str,
    settings: dict[str, Any],
    records: list[Record],
    scores: dict[str, float],
    algorithm: str = "pytorch-ddp",
) -> None:
    """A record without a "type" is an evaluation. `scores` are further entries of the summary."""
    last = records[-1]
    method = {"algorithm": algorithm, "compressor": compressor, "workers": dist.get_world_size()}
    summary = {
        **method,
        "status": "done",
        "steps": last["step"],
        "epochs": last["epoch"],
        "bits_sent": last["bits_sent"],
        "test_loss": last["loss"],
        "seconds": last["seconds"],
        **scores,
        "transport": dist.get_backend(),
        "version": torch.__version__,
    }
    files = {
        "config.toml": [
            f"{key} = {json.dumps(value)}" for key, value in (method | settings).items()
        ],
        "metrics.jsonl": [json.dumps({"type": "evaluation", **record}) for record in records],
        "summary.json": [json.dumps(summary, indent=2)],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")

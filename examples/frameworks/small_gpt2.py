"""The model and the data of this folder's examples. Each of them runs as

torchrun --standalone --nproc-per-node 2 EXAMPLE.py TEXT_FILE FOLDER STEPS

and resumes if FOLDER has a checkpoint.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

CONTEXT = 64
Batch = dict[str, torch.Tensor]


def make_model() -> GPT2LMHeadModel:
    """Returns a GPT-2 of 120,000 parameters, whose tokens are bytes."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 256, "n_positions": CONTEXT, "n_embd": 64, "n_layer": 2, "n_head": 4}
    return GPT2LMHeadModel(GPT2Config.from_dict({**sizes, "bos_token_id": 0, "eos_token_id": 0}))


def load_text(path: str | Path) -> tuple[Any, Any]:
    """Cuts a file into windows, and returns those for training and the last 128 for validation."""
    tokens = torch.frombuffer(bytearray(Path(path).read_bytes()), dtype=torch.uint8).long()
    samples = [{"input_ids": row, "labels": row} for row in tokens.unfold(0, CONTEXT, CONTEXT)]
    return samples[:-128], samples[-128:]

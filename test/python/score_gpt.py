"""score_gpt.py TEXT WEIGHTS: evaluates a gpt:24:layers=2:heads=3:context=16 in plain PyTorch.

It prints the held-out loss, and that loss after one AdamW step on all the training windows.
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

sys.path.insert(0, str(Path(__file__).parents[2] / "bench/pytorch"))
import gpt

windows, held_out = gpt.load_text(Path(sys.argv[1]), context=16)
model = gpt.GPT(width=24, layers=2, heads=3, context=16)
model.load_state_dict(load_file(sys.argv[2]))
print(gpt.mean_loss(model, held_out))
groups = [{"params": [p], "weight_decay": 5 * (p.dim() - 1)} for p in model.parameters()]
model(windows).backward()
torch.optim.AdamW(groups, lr=0.01, eps=1e-4).step()
print(gpt.mean_loss(model, held_out))

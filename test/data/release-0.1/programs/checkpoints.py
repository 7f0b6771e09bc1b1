"""checkpoints.py store|resume FOLDER RESULTS CASE..., on three ranks.

Trains each case, with a checkpoint in FOLDER/CASE. RESULTS/CASE.RANK.json gets that rank's tensors
at the checkpoint and at the end.
"""

import json
import sys
from pathlib import Path

import libgossip
import numpy as np

mode, folder, results, *cases = sys.argv[1:]
world = libgossip.init()
SAVED_STEP, STEPS = 5, 12


def run(case, optimizer, step, tensors, before_save=lambda: None, after_load=lambda: None):
    if mode == "store":
        for number in range(SAVED_STEP):
            step(number)
        before_save()
        optimizer.save(Path(folder, case), {"note": b"\0\xff"}, {"rank": bytes([world.rank])})
    else:
        restored = optimizer.load(Path(folder, case))
        assert (restored.step, restored.workers, restored.exact) == (SAVED_STEP, 3, True)
        assert restored.shared["note"] == b"\0\xff"
        assert restored.own["rank"] == bytes([world.rank])
        after_load()
    result = {"saved": {name: values.tolist() for name, values in tensors().items()}}
    for number in range(SAVED_STEP, STEPS):
        step(number)
    result["final"] = {name: values.tolist() for name, values in tensors().items()}
    Path(results, f"{case}.{world.rank}.json").write_text(json.dumps(result) + "\n")


def with_numpy(case):
    weights = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
    if case == "numpy-mixer":
        gossiper = libgossip.Mixer({"w": weights})
    else:
        gossiper = libgossip.Optimizer({"w": weights})

    def step(number):
        gradient = weights - world.rank
        if case == "numpy-mixer":
            weights[...] -= 0.1 * gradient
            gossiper.mix()
        else:
            gossiper.step([gradient])

    def before_save():
        if case == "numpy-set-peers":
            gossiper.set_peers(2)

    run(case, gossiper, step, lambda: {"w": weights}, before_save)


def with_torch(case):
    import libgossip.torch
    import torch
    from torch import nn

    def wave(shape, phase):
        return torch.sin(1.7 * torch.arange(np.prod(shape)) + phase).reshape(shape).float()

    model = nn.Sequential(
        nn.Conv2d(2, 2, 2, bias=False), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 1)
    ).to(memory_format=torch.channels_last)
    with torch.no_grad():
        for phase, parameter in enumerate(model.parameters()):
            parameter.copy_(wave(parameter.shape, phase) / 2)
    model[3].bias.requires_grad_(False)

    if case.startswith("torch-sgd"):
        groups = [{"params": model[:2].parameters()}, {"params": model[3].parameters(), "lr": 0.01}]
        optimizer = libgossip.torch.SGD(groups, lr=0.05, momentum=0.9, buffers=model.buffers())
    else:
        inner = torch.optim.AdamW(model.named_parameters(), lr=0.01)
        optimizer = libgossip.torch.wrap(inner, buffers=model.buffers())
    scalar = np.float64 if case.endswith("numpy-scalar") else float
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: scalar(0.9**step))

    def step(number):
        inputs = wave((4, 2, 3, 3), number + 20 * world.rank) ** 3 + world.rank / 4
        optimizer.zero_grad()
        (model(inputs) - wave((4, 1), world.rank)).square().mean().backward()
        optimizer.step()
        scheduler.step()

    def after_load():
        scheduler.last_epoch = SAVED_STEP

    def tensors():
        return {name: t for name, t in model.state_dict().items() if t.is_floating_point()}

    run(case, optimizer, step, tensors, after_load=after_load)


for case in cases:
    (with_numpy if case.startswith("numpy") else with_torch)(case)

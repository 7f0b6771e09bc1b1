"""`torch.amp.GradScaler`. Its scales are powers of two, so scaling changes no bit."""

import math

import torch
from support import (
    Trainer,
    adamw,
    assert_close,
    assert_on_all,
    device,
    keep_stream_busy,
    needs_cuda,
    run_checks,
    sgd,
    torch_adamw,
    torch_sgd,
    world,
    wrapped_sgd,
)


def scaled_step(
    trainer: Trainer, scaler: torch.amp.GradScaler, overflows: bool, unscales: bool = False
) -> None:
    trainer.optimizer.zero_grad()
    scaler.scale(trainer.loss() * (math.inf if overflows else 1)).backward()
    if unscales:
        scaler.unscale_(trainer.optimizer)
    scaler.step(trainer.optimizer)
    scaler.update()


def like_torch() -> None:
    """After an overflow one worker matches `torch.optim`, and so does its scale."""
    for ours, theirs in ((sgd, torch_sgd), (adamw, torch_adamw)):
        for unscales in (False, True):
            trainers = Trainer(ours, world=world.split(world.rank)), Trainer(theirs)
            for trainer in trainers:
                scaler = torch.amp.GradScaler(device.type, init_scale=1024)
                for step in range(7):
                    scaled_step(trainer, scaler, step in (0, 3), unscales)
                assert_on_all(scaler.get_scale() == 256, f"the scale is {scaler.get_scale()}")
            what = f"{ours.__name__}, unscale_ {unscales}"
            assert_close(trainers[0].weights(), trainers[1].weights(), what, 1e-5)


def one_rank_overflows() -> None:
    """A rank whose gradient overflows takes no local step, and still mixes."""
    for make in (sgd, adamw, wrapped_sgd):
        scaled, plain = Trainer(make), Trainer(make)
        scaler = torch.amp.GradScaler(device.type)
        for step in range(6):
            overflows = step == 2 + world.rank
            scaled_step(scaled, scaler, overflows)
            plain.backward()
            if overflows:
                plain.optimizer.zero_grad()
            plain.optimizer.step()
        assert_close(scaled.weights(), plain.weights(), make.__name__, 1e-5)


def assert_never_waits(scaler: torch.amp.GradScaler) -> None:
    for make, compressor in ((sgd, "none"), (adamw, "int4")):
        trainer = Trainer(make, compressor=compressor)
        waited = []
        for step in range(7):
            torch.cuda.synchronize()
            world.barrier()
            busy = keep_stream_busy()
            scaled_step(trainer, scaler, overflows=scaler.is_enabled() and step in (1, 5))
            # The first steps load kernels and allocate, which may wait.
            if step >= 4 and busy.query():
                waited.append(step)
        assert_on_all(not waited, f"{make.__name__} waited for the device in steps {waited}")


@needs_cuda
def step_never_waits() -> None:
    """With overlap, `step()` returns while the device is still busy."""
    assert_never_waits(torch.amp.GradScaler(device.type, enabled=False))


@needs_cuda
def scaler_never_waits() -> None:
    """With overlap, so does `GradScaler.step()`, also after an overflow."""
    assert_never_waits(torch.amp.GradScaler(device.type))


run_checks(like_torch, one_rank_overflows, step_never_waits, scaler_never_waits)

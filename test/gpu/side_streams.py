"""Calls are ordered with PyTorch's current stream, even if that is not the optimizer's.

Each stream is kept busy before its work, so work that lacks the order runs too early.
"""

import torch
from support import (
    Trainer,
    assert_close,
    assert_on_all,
    keep_stream_busy,
    needs_cuda,
    run_checks,
    sgd,
    wrapped_sgd,
)


@needs_cuda
def step() -> None:
    """`step()` follows a backward pass on a side stream, and the reverse."""
    default, side = torch.cuda.current_stream(), torch.cuda.Stream()
    for make in (sgd, wrapped_sgd):
        expected = Trainer(make, compressor="int4").train(4).weights()
        for own, other in ((default, side), (side, default)):
            with torch.cuda.stream(own):
                trainer = Trainer(make, compressor="int4")
            torch.cuda.synchronize()
            for number in range(4):
                with torch.cuda.stream(own if number % 2 else other):
                    keep_stream_busy(0.05)
                with torch.cuda.stream(other):
                    actual = trainer.train(1).weights()
            torch.cuda.synchronize()
            assert_close(actual, expected, make.__name__)


@needs_cuda
def averaged() -> None:
    """`averaged()` keeps the average until a queued evaluation has read it."""
    trainer = Trainer(sgd).train(4)
    own = trainer.weights()
    with trainer.optimizer.averaged():
        average = trainer.weights()
    torch.cuda.synchronize()
    assert_on_all(not torch.equal(own, average), "the average equals this rank's weights")

    side = torch.cuda.Stream()
    # The first pass may allocate, which can wait for the device and so hide a missing order.
    for _ in range(2):
        with torch.cuda.stream(side):
            with trainer.optimizer.averaged():
                keep_stream_busy()
                inside = trainer.weights()
            after = trainer.weights()
        torch.cuda.synchronize()
        assert_close(inside, average, "inside the block")
        assert_close(after, own, "after the block")


@needs_cuda
def other_calls() -> None:
    """The other collective calls see a queued write to the weights."""

    def weights_after(call: str, stream: torch.cuda.Stream) -> torch.Tensor:
        trainer = Trainer(sgd, compressor="int4").train(2)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            keep_stream_busy()
            for parameter, target in zip(trainer.parameters, trainer.targets):
                parameter.detach().add_(target)
            getattr(trainer.optimizer, call)()
            weights = trainer.train(2).weights()
        torch.cuda.synchronize()
        return weights

    for call in ("average_parameters", "broadcast_parameters", "reset_state", "join"):
        expected = weights_after(call, torch.cuda.current_stream())
        assert_close(weights_after(call, torch.cuda.Stream()), expected, call)


run_checks(step, averaged, other_calls)

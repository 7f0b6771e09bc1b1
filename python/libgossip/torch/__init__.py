"""Gossip as `torch.optim.Optimizer`s, on the model's own memory."""

from ._sgd import SGD
from ._wrapped import Wrapped, wrap

__all__ = ["SGD", "Wrapped", "wrap"]

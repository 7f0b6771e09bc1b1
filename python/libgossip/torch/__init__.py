"""PyTorch optimizers that gossip, in place on the model's own memory, and tensor collectives."""

from ._adamw import AdamW
from ._functional import all_gather, all_reduce, broadcast
from ._sgd import SGD
from ._wrapped import Wrapped, wrap

__all__ = ["SGD", "AdamW", "Wrapped", "all_gather", "all_reduce", "broadcast", "wrap"]

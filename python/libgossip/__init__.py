"""Decentralized training: compressed, overlapped gossip over MPI. See also `libgossip.torch`."""

from ._arrays import Mixer, Optimizer
from ._core import (
    Choices,
    Communicator,
    Compressor,
    Error,
    InputError,
    NonFiniteError,
    PeerError,
    Rates,
    Restored,
    Schedule,
    StepResult,
    algorithms,
    compressors,
    mixings,
    restart_count,
    topologies,
)
from ._core import version as __version__
from ._gossiper import Gossiper
from ._world import init

__all__ = [
    "Choices",
    "Communicator",
    "Compressor",
    "Error",
    "Gossiper",
    "InputError",
    "Mixer",
    "NonFiniteError",
    "Optimizer",
    "PeerError",
    "Rates",
    "Restored",
    "Schedule",
    "StepResult",
    "__version__",
    "algorithms",
    "compressors",
    "init",
    "mixings",
    "restart_count",
    "topologies",
]

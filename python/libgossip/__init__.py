"""Decentralized training: compressed, overlapped gossip. See also `libgossip.torch`."""

from ._arrays import Mixer, Optimizer
from ._core import (
    Communicator,
    Compressor,
    Error,
    InputError,
    LoadResult,
    NonFiniteError,
    ParameterOptions,
    PeerError,
    ResolvedOptions,
    Schedule,
    StepResult,
    TooFewWorkers,
    WorkerFailure,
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
    "LoadResult",
    "Mixer",
    "NonFiniteError",
    "Optimizer",
    "ParameterOptions",
    "PeerError",
    "Rates",
    "ResolvedOptions",
    "Restored",
    "Schedule",
    "StepResult",
    "TooFewWorkers",
    "WorkerFailure",
    "__version__",
    "algorithms",
    "compressors",
    "init",
    "mixings",
    "restart_count",
    "topologies",
]

# Earlier names. They keep working, and new code need not know them. A renamed method cannot be
# listed here, so it stands at the end of its class.
Choices = ResolvedOptions
Rates = ParameterOptions
Restored = LoadResult

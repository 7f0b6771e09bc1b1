"""numpy_interface.py SCRATCH, on three ranks: every public name of libgossip 0.1."""

import os
import sys
from pathlib import Path

import libgossip
import numpy as np
from libgossip import (
    Communicator,
    Compressor,
    Error,
    Gossiper,
    InputError,
    Mixer,
    Optimizer,
    PeerError,
    Restored,
    Schedule,
    StepResult,
    __version__,
    algorithms,
    compressors,
    init,
    mixings,
    restart_count,
    topologies,
)
from numpy.testing import assert_allclose, assert_array_equal

world = init(comm=None)
assert isinstance(world, Communicator) and isinstance(__version__, str) and restart_count() == 0
assert (world.size, world.local_size, world.local_rank) == (3, 3, world.rank)
assert int(os.environ["RANK"]) == world.rank and world.host(0) == world.host(2)
world.set_timeout(120)
world.barrier()
assert world.all_gather(world.rank) == [0, 1, 2]
assert world.broadcast(f"from {world.rank}", root=1) == "from 1"
assert world.split(world.rank % 2, key=0).size == 2 - world.rank % 2
world.require_agreement([("the answer", "42")])

assert issubclass(InputError, Error) and issubclass(PeerError, Error)
assert issubclass(Error, RuntimeError)
try:
    libgossip.Compressor("zip")
except InputError:
    pass
else:
    raise AssertionError("an unknown compressor was accepted")

catalogues = {"sgp": algorithms, "ring": topologies, "uniform": mixings, "topk": compressors}
for name, listing in catalogues.items():
    assert any(usage.startswith(name) and summary for usage, summary in listing().items())
schedule = Schedule("exponential", 8, peers=1, mixing="uniform", seed=2)
assert (schedule.workers, schedule.period, schedule.mixing) == (8, 3, "uniform")
assert schedule.matrix(round=1)[2, 0] == 0.5 and schedule.spectral_gap() > 0.9
assert schedule.out_peers(0, round=1) == {2: 0.5} and schedule.in_peers(2, round=1) == {0: 0.5}
compressor = Compressor("topk:0.5")
assert compressor.name == "topk:0.5"
message = compressor.encode(np.arange(4), seed=3)
assert_array_equal(compressor.decode(message, 4, seed=3), [0, 0, 2, 3])

weights = np.zeros(8, np.float32)
optimizer = Optimizer(
    parameters={"w": weights},
    world=world,
    algorithm="choco",
    topology="exponential",
    mixing="auto",
    compressor="topk:0.5",
    peers=1,
    overlap=True,
    staleness=0,
    local_steps=1,
    slowmo="none",
    group_size=1,
    consensus_stepsize=0.3,
    copies="shared",
    local_optimizer="sgd",
    lr=0.01,
    momentum=0.5,
    nesterov=True,
    quasi_global=False,
    weight_decay=0,
    clip_norm=0,
    seed=2,
    broadcast_parameters=True,
    threads=1,
    cuda_aware_mpi=False,
)
assert isinstance(optimizer, Gossiper) and optimizer.lr == 0.01 and "choco" in optimizer.describe()
optimizer.lr = 0.1
optimizer.raise_flags(4)
flags = 0
for _ in range(100):
    result = optimizer.step(gradients=[weights - world.rank])
    flags |= result.flags
assert isinstance(result, StepResult) and result.seconds_waited >= 0 and flags == 4
assert optimizer.bits_sent > optimizer.last_step.bits_sent == result.bits_sent > 0
with optimizer.averaged():
    assert_allclose(weights, 1, atol=0.05)
assert optimizer.consensus_distance() > 0

folder = Path(sys.argv[1], "numpy")
assert optimizer.load(folder) is None
path = optimizer.save(folder=folder, shared={"a": b"1"}, own={"b": b"2"}, keep=1)
saved = weights.copy()
optimizer.step([None])
restored = optimizer.load(folder=str(folder))
assert isinstance(restored, Restored) and restored.path == path
assert (restored.step, restored.workers, restored.exact, restored.warnings) == (100, 3, True, [])
assert (restored.shared, restored.own) == ({"a": b"1"}, {"b": b"2"})
assert_array_equal(weights, saved)
optimizer.set_peers(peers=2)
assert isinstance(optimizer.join(), StepResult)
optimizer.average_parameters()
assert len(set(world.all_gather(float(weights[0])))) == 1

values = np.full(4, world.rank, np.float32)
mixer = Mixer([values], world, topology="complete", overlap=False, broadcast_parameters=False)
assert mixer.mix().bits_sent > 0
assert_allclose(values, 1, atol=1e-6)

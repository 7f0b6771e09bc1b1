"""Rank 1 leaves in the way that the argument names, while a round is in flight."""

import os
import sys

import numpy as np

import libgossip

world = libgossip.init()
weights = np.zeros(500_000, np.float32)
optimizer = libgossip.Optimizer([weights])
optimizer.step([weights])
if sys.argv[1] == "forks":
    if os.fork() == 0:
        sys.exit()
    assert os.wait()[1] == 0
elif world.rank == 1:
    if sys.argv[1] == "raises":
        raise ValueError("planted")
    sys.exit()
for _ in range(3):
    optimizer.step([weights])
print("finished")

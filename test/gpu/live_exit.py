"""Exits with optimizers alive, rounds in flight and work queued. The job's status must be 0."""

import ctypes
import json
import sys

from support import Trainer, adamw, device, keep_stream_busy, sgd, world

# Python destroys the first while it shuts down. The second is leaked, as a reference that an
# extension holds would be, so it is still alive when the exit handlers run.
trainers = [Trainer(make, [(2048, 1024)]).train(3) for make in (sgd, adamw)]
ctypes.pythonapi.Py_IncRef(ctypes.py_object(trainers[1]))
if device.type == "cuda":
    keep_stream_busy(2)
for trainer in trainers:
    trainer.train(1)
if world.rank == 0:
    print(json.dumps({"exiting_on": str(device)}), flush=True)
sys.exit(0)

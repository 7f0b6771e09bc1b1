"""The transport over torch.distributed.

It has a Gloo group of its own. The caller's may use NCCL, or be destroyed while a round is in
flight, and a timeout in either would close the other's connections.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import queue
import sys
import threading
import time
import uuid
import weakref
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed.rendezvous import rendezvous

from .. import _core

Route = tuple[bool, int, int]
"""Whether it sends, the peer, and the tag. The transfers on a route finish in order."""

# The library has its own timeouts, which restart whenever the peer makes progress.
NO_TIMEOUT = timedelta(days=365)

# A process group must not be kept alive, since it can abort Python if it lives until the exit.
_connected: weakref.WeakKeyDictionary[object, _core.Communicator] = weakref.WeakKeyDictionary()


class _WholeJob:
    """The key for all ranks of the job, whose default group may not exist."""


def connect(group: Any, timeout: float | None) -> _core.Communicator:
    """Collective. Returns the communicator of a process group, or of the job if that is None."""
    key = _WholeJob if group is None or group is dist.group.WORLD else group
    if key not in _connected:
        seconds = timeout or _core.default_timeout
        _connected[key] = GlooTransport(_new_group(group, seconds)).connect(seconds)
    if timeout is not None:
        _connected[key].set_timeout(timeout)
    return _connected[key]


def _new_group(group: Any, seconds: float) -> Any:
    limit = min(timedelta(seconds=min(seconds, 1e9)), NO_TIMEOUT)
    try:
        if group is None and not dist.is_initialized():
            # The default group is left for the trainer to create, with its own choice of back end.
            store, rank, size = next(rendezvous("env://", timeout=limit))
        else:
            group = group or dist.group.WORLD
            store = dist.distributed_c10d._get_process_group_store(group)
            rank, size = group.rank(), group.size()
        prefix = _agree_on_prefix(PrefixStore("libgossip", store), rank, size, seconds)
        return dist.ProcessGroupGloo(PrefixStore(prefix, store), rank, size, limit)
    except ValueError as error:
        raise _core.InputError(f"{error}; start the job with torchrun") from None
    except (RuntimeError, TimeoutError) as error:
        raise _core.PeerError(
            f"the ranks did not connect within {seconds:g} s ({error}); check that all call init, "
            "and set GLOO_SOCKET_IFNAME if their host names lead to the wrong interface"
        ) from None


def _agree_on_prefix(store: Store, rank: int, size: int, seconds: float) -> str:
    """Returns a new random name from rank 0.

    torchrun's store outlives a restart, so any fixed key may hold a dead worker's value. Each rank
    therefore asks with a random token, and rank 0 answers every token that it sees.
    """
    deadline = time.monotonic() + seconds
    token = uuid.uuid4().hex
    if rank > 0:
        store.set(f"question/{rank}", token)
        store.wait([f"answer/{token}"], timedelta(seconds=min(seconds, 1e9)))
        prefix = store.get(f"answer/{token}").decode()
        store.set(f"{prefix}/{rank}", "received")
        return prefix
    for peer in range(1, size):
        while not store.check([f"{token}/{peer}"]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"rank {peer} is missing")
            if store.check([f"question/{peer}"]):
                question = store.get(f"question/{peer}").decode()
                store.compare_set(f"answer/{question}", "", token)
            time.sleep(0.001)
    return token


@dataclass
class _Transfer:
    tensor: torch.Tensor
    work: Any
    promise: _core.Promise

    def wait(self) -> None:
        try:
            self.work.wait(NO_TIMEOUT)
        except RuntimeError as error:
            self.promise.fail(_explain(error))
        else:
            self.promise.succeed()
        # PyTorch 2.6 prints a warning if the work holds the last reference to its tensor.
        del self.work


class GlooTransport:
    """Gloo moves the bytes on its own thread, but only a blocking wait shows that it has finished.

    Each route with transfers in flight therefore has a thread that waits for them in turn.
    """

    def __init__(self, group: Any) -> None:
        self._group = group
        self._process = os.getpid()
        self._lock = threading.RLock()  # A destructor that the garbage collector runs may post.
        self._in_flight: dict[Route, collections.deque[_Transfer]] = {}
        self._new_routes: queue.SimpleQueue[Route | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._world: _core.Communicator | None = None

    def connect(self, timeout: float) -> _core.Communicator:
        atexit.register(self._close)
        rank, size = self._group.rank(), self._group.size()
        self._world = _core.from_transport(self._post, rank, size, timeout)
        return self._world

    def _post(
        self, sends: bool, peer: int, tag: int, data: NDArray[np.uint8], promise: _core.Promise
    ) -> None:
        # Gloo aborts the process if a message is longer than its receive, so those must not match.
        tag |= len(data) % 65521 << 15
        start = self._group.send if sends else self._group.recv
        tensor = torch.from_numpy(data)
        try:
            transfer = _Transfer(tensor, start([tensor], peer, tag), promise)
        except RuntimeError as error:
            return promise.fail(_explain(error))
        route = (sends, peer, tag)
        with self._lock:
            if route not in self._in_flight:
                self._in_flight[route] = collections.deque()
                self._new_routes.put(route)
            self._in_flight[route].append(transfer)
            if len(self._threads) < len(self._in_flight):
                thread = threading.Thread(target=self._serve, name="libgossip", daemon=True)
                thread.start()
                self._threads.append(thread)

    def _serve(self) -> None:
        while route := self._new_routes.get():
            while transfer := self._next_on(route):
                transfer.wait()

    def _next_on(self, route: Route) -> _Transfer | None:
        with self._lock:
            if self._in_flight[route]:
                return self._in_flight[route].popleft()
            del self._in_flight[route]
            return None

    def _close(self) -> None:
        """A thread that returned from Gloo during Python's shutdown would abort the process."""
        if os.getpid() != self._process:
            return
        if self._world is not None:
            has_crashed = hasattr(sys, "last_value")
            _core.disconnect(self._world, wait=not has_crashed)
        # Gloo cannot cancel a transfer, but a timeout fails all transfers of the group.
        for peer in {peer for _, peer, _ in list(self._in_flight)}:
            with contextlib.suppress(RuntimeError):
                never_sent = self._group.recv([torch.empty(1, device="cpu")], peer, 2**31 - 1)
                never_sent.wait(timedelta(milliseconds=1))
        for _ in self._threads:
            self._new_routes.put(None)
        for thread in self._threads:
            thread.join()
        self._group = None


def _explain(error: RuntimeError) -> str:
    return f"the connection has failed, so look at that rank's output (Gloo says: {error})"

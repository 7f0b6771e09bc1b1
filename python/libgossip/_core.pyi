import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Result = TypeVar("_Result")

version: str
default_timeout: float

class Error(RuntimeError):
    """The base of all errors that the library raises."""

class InputError(Error):
    """An option, argument or file cannot be used. The message names the remedy."""

class NonFiniteError(Error):
    """`save` found a NaN or an infinity, and kept the earlier checkpoints."""

class PeerError(Error):
    """A peer failed or timed out. Unless the job continues on failure, that is final."""

class WorkerFailure(PeerError):
    """A worker failed during a call that only `retry_on_failure` can repeat."""

class TooFewWorkers(PeerError):
    """Fewer than `min_workers` are left. The step has changed nothing, and `save` still works."""

class Communicator:
    """One worker's handle on a group of workers. `init` returns one.

    All workers must call the collective methods in the same order. These raise PeerError if a peer
    fails or times out.
    """
    @property
    def rank(self) -> int:
        """This worker's rank, from 0 to `size - 1`."""
    @property
    def size(self) -> int:
        """The number of workers."""
    @property
    def local_rank(self) -> int:
        """This worker's rank among the workers on its machine."""
    @property
    def local_size(self) -> int:
        """The number of workers on this machine."""
    @property
    def transport(self) -> str:
        """The name of the MPI library, or of the other transport in use."""
    @property
    def bits_sent(self) -> int:
        """All bits that this worker has sent, including collectives and control messages."""
    def now(self) -> float:
        """Returns the seconds since a fixed moment. A simulated `Network` has a virtual clock."""
    def spend(self, seconds: float) -> None:
        """Stands in for a computation: advances the virtual clock, or sleeps if there is none."""
    def host(self, rank: int) -> str:
        """Returns the name of the machine on which `rank` runs."""
    def initial_rank(self, rank: int) -> int:
        """Returns the rank that worker `rank` had when the job started, before any failure."""
    def current_rank(self, initial: int) -> int | None:
        """Returns the rank of the worker with that initial rank, or None if it has failed."""
    def retry_on_failure(self, work: Callable[[], _Result]) -> _Result:
        """Collective. Returns `work()`. If a worker fails meanwhile, all survivors call it again.

        It may call collectives and depend on the rank, but must not take a step.
        """
    def set_timeout(self, seconds: float) -> None:
        """Sets how long to wait for a silent peer. Raises InputError unless it is above 0."""
    def barrier(self) -> None:
        """Collective. Returns once all workers have called it."""
    def split(self, color: int, key: int = 0) -> Communicator:
        """Collective. Returns the group of the workers with the same `color`, ordered by `key`."""
    def all_gather(self, number: float) -> list[float]:
        """Collective. Returns every worker's number, in rank order."""
    def broadcast(self, text: str, root: int = 0) -> str:
        """Collective. Returns the text of `root`. Raises InputError if there is no such rank."""
    def require_agreement(self, facts: Sequence[tuple[str, str]]) -> None:
        """Collective. Raises InputError on all workers if their (name, value) pairs differ."""

class Topology:
    def __init__(
        self, label: str, workers: int, rounds: Sequence[NDArray[np.float64]], weighted: bool
    ) -> None: ...
    @property
    def name(self) -> str:
        """The name for messages and records. It ends in a checksum of the edges and weights."""
    @property
    def workers(self) -> int:
        """The number of workers."""

class Schedule:
    def __init__(
        self,
        topology: str | Topology,
        workers: int,
        *,
        peers: int | None = None,
        mixing: str = "auto",
        seed: int = 1,
    ) -> None: ...
    @property
    def workers(self) -> int:
        """The number of workers."""
    @property
    def period(self) -> int | None:
        """The number of rounds after which the graph repeats, or None if it never does."""
    @property
    def mixing(self) -> str:
        """The name of the mixing rule."""
    def spectral_gap(self) -> float | None:
        """Returns the spectral gap per round, or None for an aperiodic or very large graph."""
    def matrix(self, round: int = 0) -> NDArray[np.float64]:
        """Returns a round's mixing matrix, indexed as [to, from]. Every column sums to 1."""
    def out_peers(self, worker: int, round: int = 0) -> dict[int, float]:
        """Returns the peers that `worker` sends to in a round, with their weights."""
    def in_peers(self, worker: int, round: int = 0) -> dict[int, float]:
        """Returns the peers that `worker` receives from in a round, with their weights."""

class Compressor:
    """Encodes arrays as a spec from `compressors()` says. An invalid spec raises InputError."""
    def __init__(self, spec: str) -> None: ...
    @property
    def name(self) -> str:
        """The compressor's spec."""
    def encode(self, values: NDArray[Any], seed: int = 1) -> bytes:
        """Returns the message for the values, which are read as float32 in C order."""
    def decode(self, message: bytes, size: int, seed: int = 1) -> NDArray[np.float32]:
        """Returns the `size` values of a message. Pass the seed that `encode` was given.

        Raises InputError if the message has the wrong length for that size.
        """

class ResolvedOptions:
    """The options in effect, with every "auto" resolved."""

    @property
    def algorithm(self) -> str:
        """The algorithm's name."""
    @property
    def topology(self) -> str:
        """The topology's name. It is empty if the algorithm has no graph."""
    @property
    def mixing(self) -> str:
        """The mixing rule's name. It is empty if the algorithm has no graph."""
    @property
    def compressor(self) -> str:
        """The compressor's name."""
    @property
    def peers(self) -> int:
        """The number of peers that a worker sends to per round."""
    @property
    def period(self) -> int | None:
        """The number of rounds after which the graph repeats, or None."""
    @property
    def overlap(self) -> bool:
        """True if transfers run during the next gradient computation."""
    @property
    def asynchronous(self) -> bool:
        """True if the workers step at their own pace."""
    @property
    def group_size(self) -> int:
        """The number of consecutive ranks that form one node of the graph."""
    @property
    def consensus_stepsize(self) -> float | None:
        """The consensus step size, or None if the algorithm has none."""
    @property
    def state_copies(self) -> int:
        """The number of model-sized state buffers per worker, besides messages."""
    @property
    def outer_optimizer(self) -> str:
        """The outer optimizer's spec with all its parts, or an empty string."""
    @property
    def shares_one_model(self) -> bool:
        """True if every step averages the gradients, so that all workers have one model."""
    @property
    def warnings(self) -> list[str]:
        """The library's warnings about these options."""

class ParameterOptions:
    """The hyperparameters of one parameter's local step."""
    @property
    def lr_factor(self) -> float:
        """The factor on the learning rate."""
    @property
    def weight_decay(self) -> float:
        """The weight decay."""
    @property
    def momentum(self) -> float:
        """The momentum of SGD."""

class StepResult:
    """What one step, round or join did on this worker."""

    non_finite: bool
    """True if this worker's gradient, or a Mixer's arrays, held a NaN or an infinity."""
    warnings: list[str]
    """The step's warnings, which also go to `warnings.warn`."""
    @property
    def step(self) -> int:
        """The number of steps taken so far, including this one."""
    @property
    def bits_sent(self) -> int:
        """The bits handed to the transport since the previous step, including headers."""
    @property
    def seconds_waited(self) -> float:
        """The time spent waiting for peers."""
    @property
    def flags(self) -> int:
        """The bits from any worker's `raise_flags` that arrived in this step."""
    @property
    def failed_ranks(self) -> list[int]:
        """The initial ranks of the workers that have failed since the previous step."""
    @property
    def rank(self) -> int:
        """This worker's rank after the step."""
    @property
    def workers(self) -> int:
        """The number of workers after the step."""

class LoadResult:
    """Describes the checkpoint that `load` has resumed from."""

    exact: bool
    """True if training continues bitwise identically to the saved run."""
    warnings: list[str]
    """Names the damaged checkpoints that were skipped, and why the resume is not exact."""
    @property
    def path(self) -> Path:
        """The checkpoint's folder."""
    @property
    def step(self) -> int:
        """The number of steps taken when it was saved."""
    @property
    def workers(self) -> int:
        """The number of workers when it was saved."""
    @property
    def shared(self) -> dict[str, bytes]:
        """The `shared` values that rank 0 saved."""
    @property
    def own(self) -> dict[str, bytes]:
        """The `own` values that this worker saved. It is empty if the number of workers changed."""

def algorithms() -> dict[str, str]:
    """Returns the usage of each algorithm's spec, with a one-line summary."""

def topologies() -> dict[str, str]:
    """Returns the usage of each topology's spec, with a one-line summary."""

def mixings() -> dict[str, str]:
    """Returns the usage of each mixing rule's spec, with a one-line summary."""

def compressors() -> dict[str, str]:
    """Returns the usage of each compressor's spec, with a one-line summary."""

def restart_count() -> int:
    """Returns how many times `gossip launch` has restarted this job."""

# The rest is for the package's own use.

local_step_options: list[str]

class Options:
    """It has an attribute for each option. Those that the package itself uses are declared."""

    algorithm: str
    local_steps: int
    outer_optimizer: str
    slowmo: str
    skip_non_finite: bool
    extrapolate: bool
    local_optimizer: str
    lr: float
    momentum: float
    nesterov: bool
    group_size: int
    on_failure: str
    min_workers: int
    clip_norm: float
    broadcast_parameters: bool
    stream: int
    def _set_allocator(self, allocate: Callable[[int], tuple[int, object]] | None) -> None: ...
    def check(self, workers: int, for_mixer: bool) -> ResolvedOptions: ...

class DataType(enum.Enum):
    float32 = 0
    bfloat16 = 1
    float16 = 2

class Reduction(enum.Enum):
    sum = 0
    min = 1
    max = 2

class Promise:
    def succeed(self) -> None: ...
    def fail(self, reason: str) -> None: ...

class Parameter:
    def __init__(
        self,
        name: str,
        address: int,
        size: int,
        shape: Sequence[int],
        gpu: int | None = None,
        strides: Sequence[int] = (),
    ) -> None: ...
    def set_halves(self, type: DataType, address: int) -> None: ...

class Gradients:
    def __init__(self, addresses: Sequence[int]) -> None:
        """Takes the address of each float32 gradient, or 0 where there is none."""

class TrainedTensors:
    def __init__(self, tensors: tuple[Any, ...]) -> None: ...
    def __contains__(self, tensor: object) -> bool: ...
    def are(self, groups: list[Iterable[Any]], skip_frozen: bool) -> bool: ...
    def take_writes(self) -> int: ...
    def ignore_one_write(self) -> None: ...
    def gradients(self, convert: Callable[[int, Any], Any], convert_float16: bool) -> Gradients: ...

class AveragedScope:
    def close(self) -> None: ...

class _Engine:
    def __init__(
        self, world: Communicator, parameters: Sequence[Parameter], options: Options
    ) -> None: ...
    def join(self) -> StepResult: ...
    def close(self) -> int:
        """Collective. Destroys the engine, and returns the flags that no step has returned yet."""
    def end_with_worker(self, has_raised: bool) -> None: ...
    def set_step(self, step: int) -> None: ...
    def reset_state(self) -> None: ...
    def broadcast_parameters(self, root: int) -> None: ...
    def resolved_options(self) -> ResolvedOptions: ...
    def raise_flags(self, flags: int) -> None: ...
    def set_peers(self, peers: int) -> None: ...
    def averaged(self) -> AveragedScope: ...
    def average_parameters(self) -> None: ...
    def consensus_distance(self) -> float: ...
    def describe(self) -> str: ...
    def load(
        self, folder: str | PathLike[str], buffers: Sequence[Parameter]
    ) -> LoadResult | None: ...
    def save(
        self,
        folder: str | PathLike[str],
        shared: Mapping[str, bytes],
        own: Mapping[str, bytes],
        buffers: Sequence[Parameter],
        keep: int,
    ) -> Path: ...

class Mixer(_Engine):
    def mix(self) -> StepResult: ...

class Optimizer(_Engine):
    def step(self, gradients: Gradients, skip_flag: int = 0) -> StepResult: ...
    def update_step_counts(self) -> None: ...
    def lr(self) -> float: ...
    def set_lr(self, lr: float) -> None: ...
    def set_batch_weight(self, weight: float) -> None: ...
    def broadcast_state(self, root: int) -> None: ...
    def parameter_options(self, index: int) -> ParameterOptions: ...
    def set_lr_factor(self, index: int, factor: float) -> None: ...
    def set_weight_decay(self, index: int, weight_decay: float) -> None: ...
    def set_momentum(self, index: int, momentum: float) -> None: ...
    def set_adam(self, index: int, beta1: float, beta2: float, epsilon: float) -> None: ...
    def torch_momentum(self) -> Any: ...
    def torch_adam_state(self) -> tuple[Any, Any, Any] | None: ...

class NeighbourExchange:
    def __init__(self, world: Communicator, schedule: Schedule) -> None: ...
    def round(self) -> int: ...
    def set_round(self, round: int) -> None: ...
    def in_peers(self) -> dict[int, float]: ...
    def out_peers(self) -> dict[int, float]: ...
    def self_weight(self) -> float: ...
    def bits_sent(self) -> int: ...
    def exchange(self, messages: Sequence[bytes], format: str) -> list[NDArray[np.uint8]]: ...

class Simulation:
    def __init__(self, switch_to: Callable[[int], None]) -> None: ...
    def run(
        self,
        workers: int,
        body: Callable[[Communicator], bool],
        network: tuple[float, float] | None,
        failures: Sequence[tuple[int, int, int]],
    ) -> bool: ...
    def interrupt(self) -> None: ...

class Repairs:
    @property
    def weights_from(self) -> int | None: ...
    @property
    def state_from(self) -> int | None: ...
    @property
    def rebuild(self) -> bool: ...
    @property
    def reset(self) -> bool: ...

class EditTracker:
    def __init__(
        self,
        world: Communicator,
        options: Options,
        resolved: ResolvedOptions,
        checksum: Callable[[], int],
    ) -> None: ...
    def record(self, writes: int, tensors: int, state: bool, layout: bool) -> None: ...
    def needs_sync(self) -> bool: ...
    def plan_repairs(self) -> Repairs: ...
    def accept_weights(self) -> None: ...
    def accept_state(self) -> None: ...
    def record_step(self, result: StepResult) -> None: ...
    def join(self, join_optimizer: Callable[[], StepResult]) -> StepResult: ...
    def steps(self) -> int: ...
    def history(self) -> list[int]: ...
    def resume(self, steps: int, history: Sequence[int]) -> None: ...
    def take_warnings(self) -> list[str]: ...

def compressor_from(adapter: object, name: str, fixed_size: bool, sparse: bool) -> Compressor: ...
def world() -> Communicator: ...
def join_world(timeout: float) -> Communicator: ...
def from_mpi(handle: int) -> Communicator: ...
def mpi_library() -> str: ...
def launched_ranks() -> int: ...
def from_transport(
    post: Callable[[bool, int, int, NDArray[np.uint8], Promise], None],
    rank: int,
    size: int,
    timeout: float,
) -> Communicator: ...
def disconnect(world: Communicator, wait: bool) -> None: ...
def broadcast(world: Communicator, data: NDArray[np.uint8], root: int) -> None: ...
def all_reduce(world: Communicator, values: NDArray[Any], reduction: Reduction = ...) -> None: ...
def all_gather(world: Communicator, data: NDArray[np.uint8]) -> NDArray[np.uint8]: ...
def differ(world: Communicator, checksums: Sequence[int]) -> list[bool]: ...
def snapshot(containers: object) -> list[object]: ...
def matches_snapshot(containers: object, snapshot: list[object]) -> bool: ...
def list_checkpoints(folder: str | PathLike[str]) -> list[Path]: ...
def prune_checkpoints(folder: str | PathLike[str], keep: int) -> None: ...
def read_shared(checkpoint: Path, name: str) -> bytes | None: ...

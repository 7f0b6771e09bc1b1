"""torch_life_cycle.py SCRATCH [SEEDS], on four ranks: random sequences of a trainer's actions.

Where all workers see the same data, they must follow torch.optim. Where they do not, a run that
evaluates and restarts from checkpoints must be bitwise identical to one that does neither.
"""

import contextlib
import itertools
import random
import sys
import unittest
import warnings

import libgossip.torch
import torch
from libgossip.torch import SGD, wrap
from torch import nn
from torch.optim import AdamW
from torch.testing import assert_close
from torch_support import is_same_on_all, new_folder, world

from libgossip import Error

SEEDS = range(int(sys.argv[2]) if sys.argv[2:] else 1)
RING = {"topology": "ring"}
# Identical workers take plain steps under these methods.
PLAIN = (
    {},
    {"overlap": False},
    {"local_steps": 3},
    {"group_size": 2, **RING},
    {"slowmo": "3:0"},
    {"algorithm": "dpsgd", **RING},
    {"algorithm": "allreduce"},
    {"algorithm": "allreduce", "local_steps": 2},
    {"compressor": "topk:0.3"},
    {"compressor": "sign", "overlap": False, "local_steps": 2},
    {"algorithm": "dcd", **RING},
    {"algorithm": "ecd", **RING},
    {"algorithm": "deep-squeeze", "compressor": "sign", **RING},
    {"algorithm": "d2", **RING},
    {"algorithm": "gradient-tracking", **RING},
    {"algorithm": "ef-allreduce"},
    {"algorithm": "allreduce", "average_gradients": True},
    {"local_steps": 3, "outer_optimizer": "nesterov:lr=1:momentum=0:delay=2"},
)
OTHERS = (
    {"slowmo": "3:0.5", "compressor": "qsgd:8"},
    {"compressor": "rotated-sign"},
    {"compressor": "int2", "extrapolate": True},
    {"algorithm": "relay-sum", "topology": "chain"},
    {"algorithm": "dgc", "compressor": "topk:0.3"},
    {"algorithm": "dpsgd", "quasi_global": True, **RING},
    {"compressor": "int4", "local_steps": 3, "outer_optimizer": "nesterov:delay=2"},
    {"algorithm": "allreduce", "local_steps": 2, "outer_optimizer": "nesterov:delay=1:alpha=0.5"},
)
WEIGHTS = {"step": 8, "load": 1, "edit": 1, "load_and_step": 1, "set_peers": 1, "set_lr": 1}
WEIGHTS |= {"freeze": 1, "unfreeze": 1, "evaluate": 2, "restart": 2}


def noise(shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


class Network(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.a = nn.Parameter(noise([2, 3, 2, 2], seed).to(memory_format=torch.channels_last))
        self.b = nn.Parameter(noise([5], seed + 1))
        self.c = nn.Parameter(noise([4, 2], seed + 2))
        self.register_buffer("mean", torch.zeros(5))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, seed):
        self.mean = (self.mean + noise([5], seed)) / 2
        self.count += 1
        return sum((p - noise(p.shape, seed)).square().sum() / 2 for p in self.parameters())


class Trainer:
    """Each action is a method. With `options` of None it uses torch.optim alone."""

    def __init__(self, local, momentum, options, data):
        self.local, self.momentum, self.options, self.data = local, momentum, options, data
        self.steps = 0
        self.start(seed=0)

    def start(self, seed):
        self.model = model = Network(seed)
        groups = [{"params": [model.a], "weight_decay": 0.1}, {"params": [model.b, model.c]}]
        if self.options is None:
            adamw = self.local.endswith("adamw")
            self.optimizer = (
                AdamW(groups, 0.1) if adamw else torch.optim.SGD(groups, 0.1, self.momentum)
            )
        elif self.local == "fused adamw":
            self.optimizer = libgossip.torch.AdamW(
                groups, 0.1, buffers=model.buffers(), **self.options
            )
        elif self.local == "adamw":
            self.optimizer = wrap(AdamW(groups, 0.1), buffers=model.buffers(), **self.options)
        else:
            self.optimizer = SGD(
                groups, 0.1, self.momentum, buffers=model.buffers(), **self.options
            )

    def step(self, _):
        self.optimizer.zero_grad()
        self.model(1000 * self.data + self.steps).backward()
        self.optimizer.step()
        self.steps += 1
        frozen = [p for p in self.model.parameters() if not p.requires_grad]
        assert all([is_same_on_all(parameter) for parameter in frozen]), "a frozen tensor differs"

    def load(self, number):
        self.model.load_state_dict(Network(number).state_dict())

    def edit(self, number):
        with torch.no_grad():
            list(self.model.parameters())[number % 3].add_(1)

    def load_and_step(self, number):
        """A step without gradients leaves loaded weights where they are."""
        self.load(number)
        self.optimizer.zero_grad()
        self.optimizer.step()
        self.steps += 1
        assert_close(self.model.state_dict(), Network(number).state_dict())

    def set_lr(self, number):
        self.optimizer.param_groups[number % 2]["lr"] = (0.2, 0.05, 0.01)[number % 3]

    def freeze(self, number):
        (self.model.a, self.model.b)[number % 2].requires_grad_(False)

    def unfreeze(self, number):
        (self.model.a, self.model.b)[number % 2].requires_grad_(True)

    def set_peers(self, number):
        if self.options is not None and not {"topology", "algorithm"} & self.options.keys():
            self.optimizer.set_peers(1 + number % 2)

    def evaluate(self, _):
        with self.optimizer.averaged():
            tensors = [*self.model.parameters(), self.model.mean]
            assert all([is_same_on_all(tensor) for tensor in tensors]), "the averages differ"

    def restart(self, number):
        folder, trains = new_folder(), [p.requires_grad for p in self.model.parameters()]
        self.optimizer.save(folder)
        self.start(seed=number)
        result = self.optimizer.load(folder)
        for parameter, requires_grad in zip(self.model.parameters(), trains):
            parameter.requires_grad_(requires_grad)
        assert (result.exact, result.step) == (True, self.steps), "it did not resume exactly"


def cases(methods, turn=0):
    """The fused optimizers and a wrapped AdamW take turns, where a method allows each."""
    for (number, options), seed in itertools.product(enumerate(methods), SEEDS):
        local = ("sgd", "adamw", "fused adamw")[(number + seed + turn) % 3]
        if local == "fused adamw" and "group_size" in options:
            local = "sgd"  # A group loses its moments when a parameter is frozen.
        if options.get("algorithm") in ("ef-allreduce", "dgc") or "quasi_global" in options:
            local = "sgd"
        if "extrapolate" in options:
            local = "fused adamw"
        if "average_gradients" in options:
            local = "adamw"
        draw = random.Random(f"{local} {options} {seed}")
        names = draw.choices(list(WEIGHTS), list(WEIGHTS.values()), k=30)
        yield local, options, [(name, draw.randrange(1, 100)) for name in [*names, "step"]]


class LifeCycleTest(unittest.TestCase):
    @contextlib.contextmanager
    def failing_on_all_ranks(self, actions):
        """All ranks fail if one does, so that none is left waiting."""
        failure = ""
        try:
            yield
        except (AssertionError, Error) as error:
            failure = str(error)
        failed = world.all_gather(bool(failure))
        if any(failed):
            self.fail(f"{world.broadcast(failure, failed.index(1))}\nafter {actions}")

    def compare(self, trainer, oracle, actions, **tolerances):
        with self.subTest(local=trainer.local, **trainer.options):
            for done, (name, argument) in enumerate(actions, 1):
                with self.failing_on_all_ranks(actions[:done]):
                    getattr(trainer, name)(argument)
                if name in ("evaluate", "restart"):
                    continue
                with self.failing_on_all_ranks(actions[:done]):
                    getattr(oracle, name)(argument)
                    if name == "step":
                        ours, theirs = trainer.model.state_dict(), oracle.model.state_dict()
                        assert_close(ours, theirs, **tolerances)

    def setUp(self):
        warnings.filterwarnings("ignore", "libgossip: the (gossip was reinit|momentum restarts)")
        warnings.filterwarnings("ignore", "libgossip: the outer optimizer lost its momentum")

    def test_identical_workers_follow_torch_optim(self):
        for local, options, actions in cases(PLAIN):
            # A group shards the momentum, and so loses it when a parameter is frozen.
            momentum = 0 if "group_size" in options else 0.5
            trainer, oracle = (Trainer(local, momentum, each, 0) for each in (options, None))
            self.compare(trainer, oracle, actions, rtol=1e-4, atol=1e-4)

    def test_evaluating_and_restarting_change_no_later_result(self):
        for local, options, actions in cases(PLAIN + OTHERS, turn=1):
            trainer, oracle = (Trainer(local, 0.5, options, world.rank) for _ in range(2))
            self.compare(trainer, oracle, actions, rtol=0, atol=0)

    def test_evaluating_or_restarting_between_two_edits_changes_no_later_result(self):
        step, evaluate, restart = ("step", 0), ("evaluate", 0), ("restart", 1)
        actions = [step, step, ("edit", 0), evaluate, ("edit", 1), restart, ("edit", 2), step]
        actions += [step, ("load", 1), evaluate, ("edit", 0), step, step]
        for local, options, _ in cases(PLAIN + OTHERS):
            trainer, oracle = (Trainer(local, 0.5, options, world.rank) for _ in range(2))
            self.compare(trainer, oracle, actions, rtol=0, atol=0)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])

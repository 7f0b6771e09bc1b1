"""What a step must notice of changes since the previous one. Run by torch_suite.py.

Both ranks do the same, so that mixing changes nothing and torch.optim is the oracle.
"""

import gc
import random
import unittest
import weakref
from unittest import mock

import torch
from libgossip.torch import SGD, AdamW
from torch import nn
from torch.testing import assert_close
from torch_support import collected_warnings, wrapped_sgd

SHAPE = (3, 3)
GRADIENTS = {
    "none": lambda g: None,
    "plain": lambda g: g,
    "at an offset": lambda g: torch.stack([-g, g])[1],
    "transposed": lambda g: g.T,
    "with gaps": lambda g: g.repeat(1, 2)[:, ::2],
    "expanded": lambda g: g[0].expand(SHAPE),
    "negated lazily": torch._neg_view,
    "zeros without memory": lambda g: torch._efficientzerotensor(SHAPE),
    "sparse": lambda g: g.to_sparse(),
    "a subclass": lambda g: g.as_subclass(Tagged),
    "float64": lambda g: g.double(),
    "bfloat16": lambda g: g.bfloat16(),
}


class Tagged(torch.Tensor):
    pass


class Run:
    """Four weights in two groups, and the changes that a trainer can make between steps."""

    def __init__(self, kind, **options):
        torch.manual_seed(0)
        self.weights = [nn.Parameter(torch.randn(SHAPE)) for _ in range(4)]
        groups = [{"params": self.weights[:2], "lr": 0.1}, {"params": self.weights[2:]}]
        self.optimizer = kind(groups, lr=0.03, weight_decay=0.1, **options)

    def replace_data(self, weight):
        weight.data = weight.data + 1

    def transpose_data(self, weight):
        weight.data = weight.data.T  # Only the strides change.

    def load_weights(self, weight):
        with torch.no_grad():
            weight.mul_(0.5)

    def change_lr(self, weight):
        self.optimizer.param_groups[0]["lr"] *= 0.8

    def move_to_the_other_group(self, weight):
        for group in self.optimizer.param_groups:
            others = [each for each in group["params"] if each is not weight]
            group["params"][:] = others if len(others) < len(group["params"]) else [*others, weight]

    def reverse_a_group(self, weight):
        self.optimizer.param_groups[1]["params"].reverse()

    def replace_state(self, weight):
        state = self.optimizer.state[weight]
        for key in state.keys() - {"step"}:
            state[key] = state[key] * 0.5

    def clear_state(self, weight):
        self.optimizer.state[weight].clear()

    def remove_state(self, weight):
        self.optimizer.state.pop(weight, None)

    def change_nothing(self, weight):
        pass


CHANGES = [change for name, change in vars(Run).items() if not name.startswith("_")]


def give_gradient(weight, gradient):
    """PyTorch lets a gradient have another type only through `.data`."""
    if gradient is None or gradient.dtype == weight.dtype:
        weight.grad = gradient
    else:
        weight.grad = torch.zeros_like(weight)
        weight.grad.data = gradient


def values_of(gradient):
    return None if gradient is None else torch.empty(SHAPE).copy_(gradient.to_dense())


class StepChecksTest(unittest.TestCase):
    def assert_follows_torch(self, seed):
        for ours, theirs in (
            (Run(SGD, momentum=0.5, overlap=False), Run(torch.optim.SGD, momentum=0.5)),
            (Run(AdamW, overlap=False), Run(torch.optim.AdamW)),
        ):
            choose = random.Random(seed)
            for change in choose.sample(3 * CHANGES, 3 * len(CHANGES)):
                changed = choose.randrange(4)
                for run in (ours, theirs):
                    change(run, run.weights[changed])
                kinds = choose.choices(list(GRADIENTS), k=4)
                for weight, expected, kind in zip(ours.weights, theirs.weights, kinds):
                    gradient = GRADIENTS[kind](torch.randn(SHAPE))
                    give_gradient(weight, gradient)
                    expected.grad = values_of(gradient)
                with collected_warnings():  # So many changes draw one.
                    ours.optimizer.step()
                theirs.optimizer.step()
                assert_close(ours.weights, theirs.weights, msg=f"{change.__name__}, {kinds}")

    def test_random_changes_and_gradients_give_torchs_results(self):
        self.assert_follows_torch(seed=1)

    def test_so_they_do_with_a_pytorch_that_lacks_dlpacks_exchange_api(self):
        with mock.patch.object(torch.Tensor, "__dlpack_c_exchange_api__", None, create=True):
            self.assert_follows_torch(seed=2)

    def test_a_gradient_of_another_size_is_not_read_past_its_end(self):
        weight = nn.Parameter(torch.zeros(1000))
        optimizer = SGD([weight], 1.0)
        weight.grad = torch.ones(1000)
        weight.grad.data = torch.ones(2)
        self.assertRaisesRegex(RuntimeError, "size", optimizer.step)
        self.assertEqual(weight.count_nonzero(), 0)

    def test_a_weight_that_is_viewed_as_another_type_is_trained_as_that(self):
        weight = nn.Parameter(torch.zeros(2, dtype=torch.bfloat16))
        optimizer = SGD([weight], 1.0, overlap=False)
        optimizer.step()
        weight.data = weight.data.view(torch.float16)
        weight.grad = torch.ones_like(weight)
        optimizer.step()
        self.assertEqual(weight.tolist(), [-1, -1])

    def test_steps_are_writes_to_autograd_but_only_the_trainers_writes_are_edits(self):
        separate, views = [torch.ones(2), torch.ones(2)], torch.ones(4).split(2)
        for kind in (SGD, wrapped_sgd):
            for tensors in (separate, views):  # The views share their version counter.
                weights = list(map(nn.Parameter, tensors))
                optimizer = kind(weights, 0.1, outer_optimizer="nesterov", local_steps=2)
                with collected_warnings() as warnings:
                    for _ in range(5):
                        stale = weights[1].square().sum()
                        sum(weights).sum().backward()
                        optimizer.step()
                        self.assertRaisesRegex(RuntimeError, "inplace", stale.backward)
                self.assertEqual(warnings, [])
                with collected_warnings() as warnings, torch.no_grad():
                    weights[1].zero_()
                    optimizer.step()
                self.assertIn("lost its momentum", "".join(warnings))

    def test_an_optimizer_that_its_weights_refer_to_is_collected(self):
        weight = nn.Parameter(torch.zeros(2))
        weight.optimizer = SGD([weight], 1.0, 0.5)
        weight.optimizer.step()
        reference = weakref.ref(weight.optimizer)
        del weight
        gc.collect()
        self.assertIsNone(reference())

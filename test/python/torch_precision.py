"""Tests bfloat16 and float16 parameters against float32 twins that do the rounding themselves."""

import copy
import unittest

import torch
from libgossip.torch import SGD, AdamW, wrap
from torch import nn
from torch.testing import assert_close
from torch_support import collected_warnings, is_same_on_all, new_folder, world

from libgossip import InputError

HALVES = (torch.bfloat16, torch.float16)
EXACT = {"rtol": 0, "atol": 0}


class Weights(nn.Module):
    """Holds values of `precision`, in tensors of `dtype`. One tensor is always float32."""

    def __init__(self, precision, dtype=None):
        super().__init__()
        torch.manual_seed(0)
        self.precisions = [precision, torch.float32, precision]
        shapes = ((3, 4, 2, 2), (5,), (7,))
        values = [
            torch.randn(shape).to(p).to(dtype or p) for shape, p in zip(shapes, self.precisions)
        ]
        values[0] = values[0].contiguous(memory_format=torch.channels_last)
        self.tensors = nn.ParameterList(values)

    def visible(self):
        return [t.detach().to(p, copy=True) for t, p in zip(self.tensors, self.precisions)]

    def train_with(self, optimizer, steps, rank=world.rank):
        for _ in range(steps):
            for tensor, value in zip(self.tensors, self.visible()):
                tensor.grad = (value - rank).to(tensor.dtype) if tensor.requires_grad else None
            optimizer.step()
        return self.visible()


def with_twin(precision):
    return Weights(precision), Weights(precision, torch.float32)


def adamw(model, **options):
    return AdamW(model.named_parameters(), 1e-3, buffers=model, **options)


class PrecisionTest(unittest.TestCase):
    def test_one_worker_matches_pytorch_on_float32_masters(self):
        alone = world.split(world.rank)
        for precision in HALVES:
            model, twin = with_twin(precision)
            optimizer = adamw(model, world=alone)
            model.train_with(optimizer, 5)
            twin.train_with(torch.optim.AdamW(twin.parameters(), 1e-3), 5)
            for ours, theirs in zip(model.tensors, twin.tensors):
                master = optimizer.state[ours].get("master", ours)
                assert_close(master, theirs)
                assert_close(ours, master.to(ours.dtype), **EXACT)

    def test_gossip_is_bitwise_that_of_the_float32_twin(self):
        for precision in HALVES:
            for make in (
                lambda m: adamw(m, compressor="int4"),
                lambda m: adamw(m, local_steps=2, outer_optimizer="nesterov"),
                lambda m: SGD(m.parameters(), 1e-3, algorithm="allreduce"),
            ):
                seen = []
                for model in with_twin(precision):
                    optimizer = make(model)
                    own = model.train_with(optimizer, 3)
                    with optimizer.averaged():
                        average = model.visible()
                    # This makes a new engine, which must take the masters over.
                    model.tensors[1].requires_grad_(False)
                    with collected_warnings():
                        seen.append([own, average, model.train_with(optimizer, 4)])
                assert_close(*seen, **EXACT)

    def test_loaded_weights_replace_the_master(self):
        model = Weights(torch.bfloat16)
        optimizer = SGD(model.parameters(), 0.0)
        model.train_with(optimizer, 2)
        model.load_state_dict({k: torch.full_like(v, 3) for k, v in model.state_dict().items()})
        for tensor in model.train_with(optimizer, 2):
            self.assertTrue((tensor == 3).all())

    def test_a_checkpoint_holds_the_master(self):
        folder = new_folder()
        model, resumed, twin = Weights(torch.bfloat16), *with_twin(torch.bfloat16)
        optimizer = adamw(model, compressor="int4")
        model.train_with(optimizer, 3)
        path = optimizer.save(folder)
        masters = [optimizer.state[t].get("master", t).clone() for t in model.tensors]
        expected = model.train_with(optimizer, 3)
        optimizer.save(folder)
        for other in (resumed, twin):
            optimizer = adamw(other, compressor="int4")
            self.assertTrue(optimizer.load(path).exact)
            if other is twin:
                assert_close(list(twin.tensors), masters, **EXACT)
            assert_close(other.train_with(optimizer, 3), expected, **EXACT)

    def test_a_state_dictionary_keeps_float32_moments_and_the_master(self):
        alone = world.split(world.rank)
        model, resumed = Weights(torch.bfloat16), Weights(torch.bfloat16)
        optimizer, other = adamw(model, world=alone), adamw(resumed, world=alone)
        model.train_with(optimizer, 3)
        other.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        resumed.load_state_dict(model.state_dict())
        model.train_with(optimizer, 3)
        resumed.train_with(other, 3)
        assert_close(other.state_dict()["state"], optimizer.state_dict()["state"], **EXACT)

    def test_a_model_may_change_its_type_between_steps(self):
        model = nn.Linear(3, 2)
        optimizer = AdamW(model.parameters(), 0.01)
        for dtype in (torch.float32, torch.bfloat16, torch.float32):
            before = model.to(dtype).weight.detach().clone()
            model.zero_grad()
            model(torch.ones(3, dtype=dtype)).sum().backward()
            optimizer.step()
            assert_close(model.weight.data, before - 0.01, rtol=0, atol=0.005)
            self.assertEqual("master" in optimizer.state[model.weight], dtype != torch.float32)

    def test_a_scaler_s_float16_gradients_do_not_underflow(self):
        weight = nn.Parameter(torch.zeros(4, dtype=torch.float16))
        optimizer, scaler = SGD([weight], 2.0**30), torch.amp.GradScaler("cpu")
        for factor in (2.0**-30, 8.0):  # The second gradient overflows, and is skipped.
            optimizer.zero_grad()
            scaler.scale(weight.float().sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
            self.assertEqual(weight.tolist(), [-1] * 4)
        self.assertEqual(scaler.get_scale(), 2**15)
        for average_gradients in (False, True):
            wrapped = wrap(torch.optim.SGD([weight]), average_gradients=average_gradients)
            self.assertRaisesRegex(InputError, "would underflow", scaler.step, wrapped)

    def test_broadcasts_include_the_master(self):
        model = Weights(torch.bfloat16)
        optimizer = adamw(model)
        model.train_with(optimizer, 3)
        optimizer.broadcast_parameters(1)
        self.assertTrue(is_same_on_all(optimizer.state[model.tensors[0]]["master"]))

        optimizer = adamw(model, algorithm="allreduce")
        model.train_with(optimizer, 1)
        state = copy.deepcopy(optimizer.state_dict())
        model.train_with(optimizer, 1)
        if world.rank == 0:
            optimizer.load_state_dict(state)
        optimizer.broadcast_state(0)
        model.train_with(optimizer, 1)
        self.assertTrue(is_same_on_all(optimizer.state[model.tensors[0]]["master"]))

    def test_wrap_mixes_and_averages_16_bit_parameters(self):
        for options in ({"overlap": False}, {"average_gradients": True}):
            model, reference = Weights(torch.bfloat16), Weights(torch.bfloat16)
            optimizer = wrap(torch.optim.SGD(model.parameters(), 0.25), **options)
            plain = torch.optim.SGD(reference.parameters(), 0.25)
            mean_rank = (world.size - 1) / 2
            actual, expected = (
                model.train_with(optimizer, 4),
                reference.train_with(plain, 4, mean_rank),
            )
            assert_close(actual, expected, rtol=0.02, atol=0.01)
            self.assertTrue(all([is_same_on_all(tensor) for tensor in actual]))

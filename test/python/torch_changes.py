"""Changes that a trainer makes to its model after the optimizer is made. Run by torch_suite.py."""

import copy
import unittest

import torch
from libgossip.torch import SGD, wrap
from torch import nn
from torch.testing import assert_close
from torch_support import (
    KINDS,
    collected_warnings,
    is_same_on_all,
    make_model,
    model_is_same_on_all,
    new_folder,
    train,
    world,
    wrapped_sgd,
)

from libgossip import InputError

METHODS = (
    {},
    {"algorithm": "allreduce"},
    {"compressor": "topk:0.1"},
    {"algorithm": "relay-sum", "topology": "chain"},
    {"slowmo": "2:0.5"},
    {"local_steps": 2, "outer_optimizer": "nesterov:delay=1"},
    {"group_size": 2},
)


def step_without_gradients(optimizer, steps):
    """Takes steps without gradients."""
    optimizer.zero_grad()
    for _ in range(steps):
        optimizer.step()


def evaluate(optimizer):
    with optimizer.averaged():
        pass


def assert_holds(model, seed):
    assert_close(list(model.parameters()), list(make_model(seed).parameters()))


class Counter(nn.Module):
    """Its forward reassigns a buffer. The other tensors are not float32, or not trained."""

    def __init__(self, value):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2))
        self.frozen = nn.Parameter(torch.full([3], value, dtype=torch.bfloat16), False)
        self.fixed = nn.Parameter(torch.full([3], float(value)), False)
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("order", torch.arange(4) + value)
        self.register_buffer("positions", torch.arange(3).expand(2, 3))

    def forward(self, value):
        self.total = self.total + value


class LoadingTest(unittest.TestCase):
    def test_weights_loaded_after_any_call_are_kept(self):
        for call in (SGD.describe, evaluate, lambda o: o.load(new_folder()), lambda o: o.step()):
            for options in METHODS:
                model = make_model()
                optimizer = SGD(model.parameters(), **options)
                call(optimizer)
                model.load_state_dict(make_model(7).state_dict())
                step_without_gradients(optimizer, 4)
                assert_holds(model, 7)

    def test_weights_loaded_in_mid_run_replace_all_that_was_learned(self):
        for make in (SGD, wrapped_sgd):
            for options in METHODS:
                model = make_model()
                optimizer = make(model.parameters(), 0.1, **options)
                train(model, optimizer, range(3), world.rank)
                with collected_warnings() as warnings:
                    model.load_state_dict(make_model(7).state_dict())
                    step_without_gradients(optimizer, 4)
                assert_holds(model, 7)
                expected = [True] if "outer_optimizer" in options else []
                self.assertEqual(["lost its momentum" in text for text in warnings], expected)

    def test_what_rank_0_alone_loads_before_the_first_step_reaches_all(self):
        source = make_model(7)
        inner = torch.optim.SGD(source.parameters(), 0.05, 0.9)
        train(source, inner, range(2))
        saved = copy.deepcopy((source.state_dict(), inner.state_dict()))
        train(source, inner, range(2, 4))
        for make in (SGD, wrapped_sgd):
            for options in METHODS[:3]:
                model = make_model(world.rank)
                optimizer = make(model.parameters(), 0.3, buffers=model, **options)
                optimizer.load(new_folder())
                if world.rank == 0:
                    model.load_state_dict(saved[0])
                    optimizer.load_state_dict(copy.deepcopy(saved[1]))
                train(model, optimizer, range(2, 4))
                assert_close(model.state_dict(), source.state_dict())

    def test_before_the_first_step_an_edit_through_data_is_seen_too(self):
        weight = nn.Parameter(torch.zeros(3))
        optimizer = SGD([weight])
        if world.rank == 0:
            weight.data.fill_(10)
        optimizer.step()
        assert_close(weight.data, torch.full([3], 10.0))

    def test_ranks_that_load_their_own_weights_keep_them(self):
        weight = nn.Parameter(torch.zeros(3))
        optimizer = SGD([weight])
        nn.init.constant_(weight, 4 * world.rank)
        self.assertAlmostEqual(optimizer.consensus_distance(), 3 * 2**2)

    def test_a_load_on_rank_0_alone_in_mid_run_warns_and_the_ranks_reach_consensus_again(self):
        for options in METHODS[:2] + METHODS[3:5]:
            model = make_model()
            optimizer = SGD(model.parameters(), 0.1, **options)
            step_without_gradients(optimizer, 3)
            with collected_warnings() as warnings:
                if world.rank == 0:
                    model.load_state_dict(make_model(7).state_dict())
                step_without_gradients(optimizer, 40)
            self.assertEqual(len(warnings), 1 - world.rank)
            for text in warnings:
                self.assertRegex(text, r"rank 0 before step 4.*broadcast_parameters\(0\)")
            self.assertLess(optimizer.consensus_distance(), 1e-6)
            if options.get("algorithm") == "allreduce":
                assert_holds(model, 7)

    def test_an_edit_that_one_rank_undoes_changes_no_result(self):
        models = [make_model(), make_model()]
        for model in models:
            optimizer = SGD(model.parameters(), 0.1, algorithm="allreduce")
            train(model, optimizer, range(3), world.rank)
            with collected_warnings():
                if model is models[1] and world.rank == 0:
                    own = copy.deepcopy(model.state_dict())
                    model.load_state_dict(make_model(7).state_dict())
                    model.load_state_dict(own)
                train(model, optimizer, range(3, 30), world.rank)
        assert_close(*(list(model.parameters()) for model in models), rtol=0, atol=0)

    def test_parameters_that_the_module_has_replaced_are_reported(self):
        model = make_model()
        optimizer = SGD(model.parameters(), buffers=model)
        model.load_state_dict(make_model(7).state_dict(), assign=True)
        with collected_warnings() as warnings:
            train(model, optimizer, range(2))
            evaluate(optimizer)
        self.assertEqual(len(warnings), 1)
        self.assertRegex(warnings[0], "'unused' has been replaced.*assign")

    def test_the_broadcasts_finish_a_load_on_one_rank(self):
        for kind in KINDS:
            model = make_model()
            optimizer = kind(model, compressor="sign")
            train(model, optimizer, range(3), world.rank)
            if world.rank == 1:
                model.load_state_dict(make_model(7).state_dict())
                optimizer.param_groups[0]["lr"] = 0.125
            with collected_warnings() as warnings:
                optimizer.broadcast_state(1)
                optimizer.broadcast_parameters(1)
                assert_close(model.state_dict(), make_model(7).state_dict())
                train(model, optimizer, range(3))
            self.assertEqual((warnings, optimizer.param_groups[0]["lr"]), ([], 0.125))
            self.assertTrue(model_is_same_on_all(model))

    def test_a_load_while_another_rank_has_joined_is_repaired_after_the_join(self):
        model = make_model()
        optimizer = SGD(model.parameters(), algorithm="allreduce")
        step_without_gradients(optimizer, 2)
        if world.rank == 1:
            step_without_gradients(optimizer, 2)
            model.load_state_dict(make_model(7).state_dict())
            with self.assertWarnsRegex(UserWarning, "not on all ranks"):
                step_without_gradients(optimizer, 20)
        optimizer.join()
        step_without_gradients(optimizer, 12)
        assert_holds(model, 7)

    def test_clipping_the_weights_in_every_step_keeps_the_messages_small(self):
        weight = nn.Parameter(torch.zeros(1000))
        optimizer = SGD([weight], compressor="sign")
        with collected_warnings() as warnings, torch.no_grad():
            for _ in range(12):
                optimizer.step()
                weight.clamp_(-1, 1)
        self.assertLess(optimizer.last_step.bits_sent, 2000)
        self.assertEqual(warnings, [])

    def test_clearing_the_state_clears_the_momentum(self):
        weight = nn.Parameter(torch.zeros(1))
        weight.grad = torch.ones(1)
        optimizer = SGD([weight], 1.0, 0.5)
        optimizer.step()
        optimizer.state.clear()
        optimizer.step()
        self.assertEqual(weight.item(), -2)

    def test_a_scheduler_stays_connected_when_the_inner_optimizer_loads(self):
        weight = nn.Parameter(torch.zeros(1))
        weight.grad = torch.ones(1)
        inner = torch.optim.SGD([weight], 1.0)
        optimizer = wrap(inner)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        inner.load_state_dict(inner.state_dict())
        for _ in range(3):
            optimizer.step()
            schedule.step()
        self.assertEqual(weight.item(), -1.75)

    def test_state_dict_hooks_fire(self):
        for kind in KINDS:
            optimizer, calls = kind(make_model()), []
            optimizer.register_state_dict_pre_hook(calls.append)
            optimizer.register_state_dict_post_hook(lambda _, state: {**state, "note": 1})
            optimizer.register_load_state_dict_pre_hook(lambda _, s, c=calls: c.append(s["note"]))
            optimizer.register_load_state_dict_post_hook(calls.append)
            optimizer.load_state_dict(optimizer.state_dict())
            self.assertEqual(calls, [optimizer, 1, optimizer])


class FreezingTest(unittest.TestCase):
    def test_a_tensor_is_averaged_when_it_is_frozen_and_then_stays(self):
        for kind in KINDS:
            model = make_model()
            optimizer = kind(model, compressor="sign")
            train(model, optimizer, range(3), world.rank)
            self.assertFalse(is_same_on_all(model[4].weight))
            with optimizer.averaged():
                mean = model[4].weight.clone()
            model[4].weight.requires_grad_(False)
            train(model, optimizer, range(3, 6), world.rank)
            assert_close(model[4].weight, mean)
            self.assertTrue(is_same_on_all(model[4].weight))
            self.assertEqual(optimizer.last_step.step, 6)

    def test_freezing_everything_for_an_evaluation_is_allowed(self):
        model = make_model()
        optimizer = KINDS[0](model)
        train(model, optimizer, range(3), world.rank)
        model.requires_grad_(False)
        optimizer.average_parameters()
        self.assertTrue(model_is_same_on_all(model))

    def test_toggling_requires_grad_in_every_step_warns_once(self):
        model = make_model()
        optimizer = SGD(model.parameters(), compressor="topk:0.01")
        with collected_warnings() as warnings:
            for step in range(10):
                model.unused.requires_grad_(step % 2 == 0)
                optimizer.step()
        self.assertEqual(len(warnings), 1)
        self.assertIn("requires_grad", warnings[0])

    def test_freezing_on_one_rank_is_refused_without_a_hang(self):
        model = make_model()
        optimizer = SGD(model.parameters())
        optimizer.step()
        if world.rank == 0:
            model.unused.requires_grad_(False)
            self.assertRaisesRegex(InputError, "not on all ranks", optimizer.step)
            model.unused.requires_grad_(True)
        step_without_gradients(optimizer, 12)
        self.assertEqual(optimizer.join().flags, 0)

    def test_flags_survive_a_freeze_and_an_added_parameter_starts_as_rank_0s(self):
        model, added = make_model(), nn.Parameter(torch.full([2], 1.0 + world.rank))
        optimizer, flags = SGD(model.parameters()), 0
        optimizer.step()
        optimizer.raise_flags(4 * world.rank)
        model.unused.requires_grad_(False)
        optimizer.add_param_group({"params": [added]})
        for _ in range(24):
            optimizer.step()
            flags += optimizer.last_step.flags
        self.assertEqual((flags, added.tolist()), (4, [1, 1]))


class BufferTest(unittest.TestCase):
    def test_the_live_buffers_are_averaged_and_saved(self):
        for given in (lambda m: m, lambda m: m.buffers(), lambda m: list(m.buffers())):
            model, folder = Counter(0), new_folder()
            optimizer = SGD(model.parameters(), buffers=given(model))
            model.double().float()
            model(2.0 + 2 * world.rank)
            with optimizer.averaged():
                self.assertEqual(model.total.tolist(), [3, 3])
                model(1.0)
            optimizer.save(folder)
            model(1.0)
            optimizer.load(folder)
            self.assertEqual(model.total.tolist(), [2 + 2 * world.rank] * 2)

    def test_the_mean_of_a_float64_buffer_keeps_its_precision(self):
        model = make_model()
        model.register_buffer("count", torch.tensor(1e12, dtype=torch.float64))
        optimizer = SGD(model.parameters(), buffers=model)
        model.count += 1 + world.rank
        optimizer.average_parameters()
        self.assertEqual(model.count.item(), 1e12 + 1.5)

    def test_tensors_of_any_type_are_broadcast_and_saved(self):
        for choose in (list, lambda every: [p for p in every if p.requires_grad]):
            model, folder = Counter(world.rank), new_folder()
            optimizer = SGD(choose(model.parameters()), buffers=model)
            assert_close(model.state_dict(), Counter(0).state_dict())
            model.order += world.rank
            optimizer.save(folder)
            resumed = Counter(5)
            SGD(choose(resumed.parameters()), buffers=resumed).load(folder)
            assert_close(resumed.state_dict(), model.state_dict())
            optimizer.average_parameters()
            assert_close(model.state_dict(), Counter(0).state_dict())

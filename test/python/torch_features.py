"""The optimizers together with PyTorch's other features. Run by torch_suite.py."""

import unittest

import torch
import torch.distributed as dist
from libgossip.torch import SGD, wrap
from torch import nn
from torch.testing import assert_close
from torch_support import (
    KINDS,
    collected_warnings,
    is_same_on_all,
    make_model,
    new_folder,
    train,
    world,
    wrapped_sgd,
)

from libgossip import InputError


def averaging_sgd(parameters, lr, **options):
    return wrapped_sgd(parameters, lr, average_gradients=True, **options)


class FeatureTest(unittest.TestCase):
    def test_averaging_the_gradients_equals_ddp(self):
        dist.init_process_group("gloo")
        self.addCleanup(dist.destroy_process_group)
        ours, theirs = make_model(world.rank), make_model(world.rank)
        optimizer = wrap(
            torch.optim.AdamW(ours.parameters(), 0.01, eps=0.01), average_gradients=True
        )
        train(ours, optimizer, range(6), world.rank)
        network = nn.parallel.DistributedDataParallel(theirs, find_unused_parameters=True)
        optimizer = torch.optim.AdamW(theirs.parameters(), 0.01, eps=0.01)
        train(network, optimizer, range(6), world.rank)
        assert_close(list(ours.parameters()), list(theirs.parameters()))

    def test_an_outer_optimizer_around_any_optimizer_equals_diloco_by_hand(self):
        for kind in (torch.optim.RMSprop, torch.optim.Adagrad):
            ours, theirs, anchor = make_model(), make_model(), make_model()
            optimizer = wrap(
                kind(ours.parameters(), 0.01, eps=0.1),
                algorithm="allreduce",
                local_steps=3,
                outer_optimizer="nesterov",
            )
            train(ours, optimizer, range(9), world.rank)

            inner = kind(theirs.parameters(), 0.01, eps=0.1)
            outer = torch.optim.SGD(anchor.parameters(), 0.7, 0.8, nesterov=True)
            pairs = list(zip(anchor.parameters(), theirs.parameters()))
            for first in range(0, 9, 3):
                train(theirs, inner, range(first, first + 3), world.rank)
                for shared, own in pairs:
                    changes = [world.all_gather(v) for v in (shared - own).flatten().tolist()]
                    shared.grad = torch.tensor(changes).mean(1).view(shared.shape)
                outer.step()
                for shared, own in pairs:
                    own.detach().copy_(shared.detach())
            assert_close(list(ours.parameters()), list(theirs.parameters()))
        self.assertRaisesRegex(
            InputError, "leave out", averaging_sgd, ours.parameters(), 1, outer_optimizer="nesterov"
        )

    def test_swapping_weights_warns_of_lost_outer_momentum_except_inside_averaged(self):
        def run(swap):
            model = make_model()
            optimizer = SGD(model.parameters(), 0.1, local_steps=2, outer_optimizer="nesterov")
            with collected_warnings() as messages:
                train(model, optimizer, range(3), world.rank)
                swap(model, optimizer)
                train(model, optimizer, range(3, 6), world.rank)
            return list(model.parameters()), sum("lost its momentum" in m for m in messages)

        def swap_inside(model, optimizer):
            with optimizer.averaged():
                for parameter in model.parameters():
                    parameter.detach().zero_()

        assert_close(run(swap_inside), (run(lambda *_: None)[0], 0), rtol=0, atol=0)
        self.assertEqual(run(lambda model, _: model.load_state_dict(model.state_dict()))[1], 1)

    def test_allreduce_averages_gradients_only_when_asked(self):
        for average_gradients, expected in ((True, -0.1), (False, 0.0)):
            weight = nn.Parameter(torch.zeros(1))
            weight.grad = torch.tensor([[3.0], [-1.0]][world.rank])
            inner = torch.optim.AdamW([weight], 0.1)
            wrap(inner, algorithm="allreduce", average_gradients=average_gradients).step()
            self.assertAlmostEqual(weight.item(), expected, 6)
        self.assertRaisesRegex(InputError, "leave out", averaging_sgd, [weight], 1, local_steps=2)

    def test_one_model_stays_one_when_a_rank_joins_before_its_first_step(self):
        for make in (SGD, averaging_sgd):
            weight = nn.Parameter(torch.ones(1))
            optimizer = make([weight], 1.0, weight_decay=0.5, algorithm="allreduce")
            for _ in range(2 * world.rank):
                weight.grad = torch.ones(1)
                optimizer.step()
            optimizer.join()
            self.assertEqual(weight.item(), -0.5)

    def test_batches_are_weighted_also_after_a_freeze(self):
        for make in (SGD, averaging_sgd):
            weight, other = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
            optimizer = make([weight, other], 1.0, algorithm="allreduce")
            optimizer.set_batch_weight([1.5, 0.5][world.rank])  # 3 samples of 4, and 1 of 8
            other.requires_grad_(False)
            weight.grad = torch.tensor([4.0 + 4 * world.rank])
            optimizer.step()
            self.assertEqual(weight.item(), -(3 * 4 + 8) / 4)

    def test_describe_and_resolved_options_do_not_communicate(self):
        for kind in KINDS:
            optimizer = kind(make_model(), compressor="sign")
            if world.rank == 0:
                self.assertIn("consensus step size", optimizer.describe())
                self.assertEqual(optimizer.resolved_options().algorithm, "choco")
            world.barrier()

    def test_library_warnings_become_python_warnings(self):
        for kind in KINDS:
            with self.assertWarnsRegex(UserWarning, "randk"):
                kind(make_model(), compressor="randk:0.5:unbiased")
        weight = nn.Parameter(torch.full([1], 7e4))
        with self.assertWarnsRegex(UserWarning, "fp16"):
            SGD([weight], compressor="fp16").step()

    def test_a_gradient_that_is_not_finite_is_reported_and_can_be_skipped(self):
        for make in (SGD, wrapped_sgd, averaging_sgd):
            for skips in (False, True):
                weight = nn.Parameter(torch.zeros(3))
                optimizer = make([weight], 1.0, overlap=False, skip_non_finite=skips)
                optimizer.step()
                weight.grad = torch.full([3], torch.nan if world.rank == 1 else 1.0)
                with collected_warnings() as warnings:
                    optimizer.step()
                if world.rank == 1:
                    self.assertTrue(optimizer.last_step.non_finite)
                    self.assertRegex(warnings[0], "(?=.*rank 1)(?=.*step 2)")
                expected = torch.full([3], -0.5 if skips else torch.nan)
                assert_close(weight.data, expected, equal_nan=True)

    def test_a_wrapped_optimizer_skips_a_closures_gradient_too(self):
        weight, factors = nn.Parameter(torch.zeros(1)), [1, torch.inf]
        optimizer = wrapped_sgd([weight], 1.0, skip_non_finite=True)

        def closure():
            optimizer.zero_grad()
            (weight * factors.pop()).sum().backward()

        with self.assertWarnsRegex(UserWarning, "skipped"):
            optimizer.step(closure)
        optimizer.step(closure)
        self.assertEqual(weight.item(), -1)

    def test_autocast_sees_the_average_and_then_the_own_weights_again(self):
        model = nn.Linear(1, 1, bias=False)
        optimizer = SGD(model.parameters())
        nn.init.constant_(model.weight, 4 * world.rank)
        with torch.autocast("cpu"):
            outputs = [model(torch.ones(1)).item()]
            with optimizer.averaged():
                outputs.append(model(torch.ones(1)).item())
                self.assertRaisesRegex(InputError, "inside averaged", optimizer.step)
            outputs.append(model(torch.ones(1)).item())
            optimizer.average_parameters()
            outputs.append(model(torch.ones(1)).item())
        self.assertEqual(outputs, [4 * world.rank, 2, 4 * world.rank, 2])

    def test_calls_in_inference_mode_leave_the_model_trainable(self):
        model = make_model()
        optimizer, folder = KINDS[0](model), new_folder()
        model.load_state_dict(make_model(1).state_dict())
        with torch.inference_mode(), optimizer.averaged():
            pass
        with torch.inference_mode():
            optimizer.save(folder)
            optimizer.load(folder)
        optimizer.state.clear()
        train(model, optimizer, range(2))
        self.assertTrue(is_same_on_all(model[4].weight))

    def test_a_scaler_steps_and_updates_on_a_rank_without_gradients(self):
        for make in (SGD, wrapped_sgd):
            for unscale_first in (False, True):
                weight = nn.Parameter(torch.zeros(3))
                optimizer, scaler = make([weight], 1.0, overlap=False), torch.amp.GradScaler("cpu")
                loss = scaler.scale(weight.sum())
                if world.rank == 0:
                    loss.backward()
                if unscale_first:
                    scaler.unscale_(optimizer)
                scaler.step(optimizer)
                scaler.update()
                assert_close(weight.data, torch.full([3], -0.5))

    def test_a_step_can_be_compiled(self):
        for make in (SGD, wrapped_sgd, averaging_sgd):
            weight = nn.Parameter(torch.zeros(3))
            optimizer = make([weight], 1.0)
            step = torch.compile(optimizer.step, backend="eager")
            for _ in range(2):
                weight.grad = torch.ones(3)
                step()
            assert_close(weight.data, torch.full([3], -2.0))

"""torch_suite.py SCRATCH [TEST...], on two ranks. The oracle is torch.optim."""

import copy
import io
import sys
import unittest
from pathlib import Path

import torch
from libgossip.torch import SGD, AdamW, wrap
from torch import nn
from torch.testing import assert_close
from torch_support import (
    KINDS,
    groups_of,
    is_same_on_all,
    loss_of,
    make_model,
    model_is_same_on_all,
    train,
    world,
)

from libgossip import InputError


class TorchTest(unittest.TestCase):
    def test_on_the_same_data_it_matches_torchs_sgd_with_groups_and_schedulers(self):
        schedulers = torch.optim.lr_scheduler
        for nesterov, schedule_of, options in (
            (
                False,
                lambda o: schedulers.OneCycleLR(o, [0.1, 0.03], 12),
                {"algorithm": "allreduce"},
            ),
            (True, lambda o: schedulers.StepLR(o, 3), {"overlap": False}),
            (False, lambda o: schedulers.StepLR(o, 3), {"group_size": 2}),
        ):
            ours, theirs = make_model(), make_model()
            optimizer = SGD(groups_of(ours), 0.02, 0.9, nesterov=nesterov, **options)
            train(ours, optimizer, range(10), schedule=schedule_of(optimizer))
            optimizer = torch.optim.SGD(groups_of(theirs), 0.02, 0.9, nesterov=nesterov)
            train(theirs, optimizer, range(10), schedule=schedule_of(optimizer))
            assert_close(ours.state_dict(), theirs.state_dict())

    def test_on_the_same_data_it_matches_torchs_adamw_with_groups_and_schedulers(self):
        def trained(kind, **options):
            model = make_model()
            groups = groups_of(model)
            del groups[0]["momentum"]
            groups[0].update(betas=(0.8, 0.9), eps=1e-3)
            optimizer = kind(groups, 0.02, eps=1e-4, fused=True, **options)
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 0.03], 12)
            train(model, optimizer, range(10), schedule=schedule)
            return model.state_dict()

        expected = trained(torch.optim.AdamW)
        for options in ({}, {"algorithm": "allreduce"}, {"group_size": 2}):
            assert_close(trained(AdamW, **options), expected, rtol=1e-4, atol=1e-4)

    def test_under_allreduce_the_ranks_share_one_ranks_betas(self):
        model = make_model()
        betas = (0.5 + 0.4 * world.rank, 0.99)
        optimizer = AdamW(model.parameters(), 0.01, betas, algorithm="allreduce")
        with self.assertWarnsRegex(Warning, "differ"):
            train(model, optimizer, range(3), world.rank)
        self.assertTrue(all([is_same_on_all(parameter) for parameter in model.parameters()]))

    def test_a_wrapped_optimizer_takes_its_own_steps_and_averages(self):
        ours, theirs = make_model(), make_model()
        optimizer = wrap(torch.optim.SGD(ours.parameters(), 0.1), overlap=False)
        train(ours, optimizer, range(5), world.rank, torch.optim.lr_scheduler.StepLR(optimizer, 2))
        for step in range(5):
            theirs.zero_grad()
            ((loss_of(theirs, step, 0) + loss_of(theirs, step, 1)) / 2).backward()
            torch.optim.SGD(theirs.parameters(), 0.1 * 0.1 ** (step // 2)).step()
        assert_close(list(ours.parameters()), list(theirs.parameters()))

    def test_state_dicts_pass_to_and_from_torch(self):
        self.pass_state(lambda p: SGD(p, 0.05, 0.9, overlap=False), torch.optim.SGD)
        self.pass_state(lambda p: AdamW(p, 0.01, (0.8, 0.9), eps=1e-2), torch.optim.AdamW)

    def pass_state(self, make_ours, make_theirs):
        ours, theirs = make_model(), make_model(1)
        optimizer, other = make_ours(ours.parameters()), make_theirs(theirs.parameters())
        train(ours, optimizer, range(3))
        file = io.BytesIO()
        torch.save((ours.state_dict(), optimizer.state_dict()), file)
        weights, state = torch.load(io.BytesIO(file.getvalue()))
        theirs.load_state_dict(weights)
        other.load_state_dict(state)
        train(theirs, other, range(3, 6))
        ours.load_state_dict(theirs.state_dict())
        optimizer.load_state_dict(copy.deepcopy(other.state_dict()))
        train(ours, optimizer, range(6, 9))
        train(theirs, other, range(6, 9))
        assert_close(ours.state_dict(), theirs.state_dict())

    def test_weights_loaded_after_it_is_made_are_not_mixed_with_the_old(self):
        model = make_model(world.rank)
        addresses = [p.data_ptr() for p in model.parameters()]
        optimizer = SGD(model.parameters(), lr=0)
        self.assertTrue(model_is_same_on_all(model))
        model.load_state_dict(make_model(7).state_dict())
        train(model, optimizer, range(2))
        assert_close(list(model.parameters()), list(make_model(7).parameters()))
        self.assertEqual([p.data_ptr() for p in model.parameters()], addresses)

    def test_save_and_load_resume_bitwise_identically_and_evaluating_changes_nothing(self):
        for number, kind in enumerate(KINDS):
            folder = Path(sys.argv[1], f"torch-{number}")
            straight, resumed = make_model(), make_model(1)
            optimizer = kind(straight, compressor="sign")
            train(straight, optimizer, range(4), world.rank)
            optimizer.save(folder)
            with optimizer.averaged():
                self.assertTrue(model_is_same_on_all(straight))
            self.assertFalse(model_is_same_on_all(straight))
            train(straight, optimizer, range(4, 8), world.rank)
            optimizer = kind(resumed, compressor="sign")
            self.assertTrue(optimizer.load(folder).exact)
            train(resumed, optimizer, range(4, 8), world.rank)
            assert_close(list(resumed.parameters()), list(straight.parameters()), rtol=0, atol=0)
            assert_close(resumed[1].running_var, straight[1].running_var, rtol=0, atol=0)

    def test_a_rank_whose_gradient_overflows_still_mixes(self):
        for make in (SGD, lambda p, lr, **options: wrap(torch.optim.SGD(p, lr), **options)):
            for unscale_first in (False, True):
                weight = nn.Parameter(torch.zeros(3))
                optimizer, scaler = (
                    make([weight], 1.0, overlap=False),
                    torch.amp.GradScaler("cpu", 8),
                )
                scaler.scale(weight.sum() * (torch.inf if world.rank == 0 else 1)).backward()
                if unscale_first:
                    scaler.unscale_(optimizer)
                scaler.step(optimizer)
                scaler.update()
                assert_close(weight.data, torch.full([3], -0.5))
                self.assertEqual(scaler.get_scale(), 4 if world.rank == 0 else 8)

    def test_frozen_parameters_cost_no_bits_and_may_be_unfrozen_or_added(self):
        first, second, third = (nn.Parameter(torch.zeros(size)) for size in (1, 10, 100))
        second.requires_grad = False
        optimizer = SGD([first, second], 1.0, 0.5, overlap=False)
        for elements, change in (
            (1, lambda: None),
            (11, second.requires_grad_),
            (111, lambda: optimizer.add_param_group({"params": [third]})),
        ):
            change()
            first.grad = torch.ones(1)
            optimizer.step()
            self.assertEqual(optimizer.last_step.bits_sent, 64 + 32 * elements)
        self.assertEqual(first.item(), -1 - 1.5 - 1.75)

    def test_sparse_and_strided_gradients_are_read_correctly(self):
        gradient = torch.arange(6.0).view(2, 3)
        for given in (gradient.to_sparse(), gradient.T.contiguous().T):
            weight = nn.Parameter(torch.zeros(2, 3))
            weight.grad = given
            SGD([weight], 1.0, overlap=False).step()
            assert_close(weight.data, -gradient)

    def test_invalid_tensors_and_options_are_refused(self):
        for words, tensor in (
            ("float64", torch.zeros(4).double()),
            ("complex64", torch.zeros(4, dtype=torch.complex64)),
            ("gaps or repeats", torch.zeros(4)[::2]),
            ("gaps or repeats", torch.zeros(1).expand(4)),
            ("sparse", torch.ones(4).to_sparse()),
            ("meta", torch.zeros(4, device="meta")),
            ("must agree", torch.zeros(2, 3) if world.rank else torch.zeros(3, 2).T),
        ):
            self.assertRaisesRegex(InputError, words, SGD, [nn.Parameter(tensor)])
        weights = [nn.Parameter(torch.zeros(1))]
        self.assertRaisesRegex(InputError, "dampening", SGD, weights, dampening=0.1)
        self.assertRaisesRegex(InputError, "amsgrad", AdamW, weights, amsgrad=True)
        self.assertRaisesRegex(InputError, "below 1", AdamW, weights, betas=(0.9, 1))
        for words, other in (
            ("another optimizer's", torch.optim.SGD(weights)),
            ("not decoupled", torch.optim.Adam(weights, weight_decay=0.1)),
        ):
            optimizer = AdamW(weights)
            with self.assertRaisesRegex(InputError, words):
                optimizer.load_state_dict(other.state_dict())
                optimizer.step()
        self.assertRaisesRegex(InputError, "unknown topology", SGD, weights, topology="mesh")


modules = ["__main__", "torch_changes", "torch_checkpoints", "torch_features", "torch_streams"]
modules += ["torch_collectives", "torch_names", "torch_precision", "torch_step_checks"]
tests = sys.argv[2:] or modules
unittest.main(None, argv=[sys.argv[0], *tests], failfast=True)

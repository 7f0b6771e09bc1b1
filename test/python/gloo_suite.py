"""Tests the transport over torch.distributed, on three ranks under torchrun."""

import os
import sys
import unittest

import torch
import torch.distributed as dist
from libgossip.torch import SGD, all_reduce
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch_support import collected_warnings, make_model, model_is_same_on_all, train, world

import libgossip
from libgossip import InputError, PeerError

# libgossip.init() has left the default group to the trainer.
dist.init_process_group("gloo")


def warnings_of_first_steps(model, network, **options):
    optimizer = SGD(model.parameters(), **options)
    with collected_warnings() as texts:
        for _ in range(2):
            network(torch.ones(1, 2)).sum().backward()
            optimizer.step()
    return texts


class GlooTest(unittest.TestCase):
    def tearDown(self):
        libgossip.init()

    def test_the_ranks_are_those_of_torchrun(self):
        self.assertEqual(world.transport, "torch.distributed (Gloo)")
        for name, value in (
            ("RANK", world.rank),
            ("WORLD_SIZE", world.size),
            ("LOCAL_RANK", world.local_rank),
        ):
            self.assertEqual(os.environ[name], str(value))
        self.assertIs(libgossip.init(dist.group.WORLD), world)

    def test_a_group_gossips_among_its_own_ranks(self):
        group = dist.new_group([0, 2])
        if world.rank == 1:
            self.assertRaisesRegex(InputError, "includes this rank", libgossip.init, group)
            return
        pair = libgossip.init(group)
        self.assertEqual((pair.rank, pair.size), (world.rank // 2, 2))
        weight = nn.Parameter(torch.zeros(1))
        weight.grad = torch.tensor([float(world.rank)])
        SGD([weight], 1.0, overlap=False).step()
        self.assertEqual(weight.item(), -1)

    def test_a_large_round_stays_in_flight_during_the_trainer_s_own_collectives(self):
        model = make_model(world.rank)
        model.large = nn.Parameter(torch.full([700_000], float(world.rank)))
        optimizer = SGD(model.parameters(), buffers=model, broadcast_parameters=False)
        for step in range(3):
            train(model, optimizer, [step], world.rank)
            total = torch.ones(1)
            dist.all_reduce(total)
            self.assertEqual(total, world.size)
        optimizer.average_parameters()
        self.assertTrue(model_is_same_on_all(model))
        torch.testing.assert_close(model.large.data, torch.ones(700_000))

    def test_ranks_with_fewer_batches_join(self):
        model = make_model()
        optimizer = SGD(model.parameters(), compressor="int4")
        train(model, optimizer, range(10 * world.rank), world.rank)
        self.assertEqual(len(set(world.all_gather(optimizer.join().step))), 1)

    def test_what_it_cannot_do_is_refused_at_the_start(self):
        weights = [nn.Parameter(torch.zeros(4))]
        for words, options in (
            ("start the job with mpirun", {"algorithm": "adpsgd", "topology": "chain"}),
            ("restarts the job", {"on_failure": "continue"}),
        ):
            self.assertRaisesRegex(InputError, words, SGD, weights, **options)

    def test_a_timeout_names_the_peer_and_leaves_other_groups_working(self):
        own = libgossip.init(dist.new_group())
        own.set_timeout(0.2)
        if world.rank == 0:
            self.assertRaisesRegex(PeerError, "waited 0.2 s for rank 1", own.barrier)
        dist.barrier()
        self.assertEqual(all_reduce(torch.ones(1), "sum", world=world), world.size)

    def test_parameters_that_ddp_also_synchronises_get_one_warning(self):
        model = nn.Linear(2, 2)
        self.assertEqual(warnings_of_first_steps(model, model), [])
        (text,) = warnings_of_first_steps(model, DistributedDataParallel(model))
        self.assertIn("DistributedDataParallel also synchronises 'weight'", text)
        model, (own_group, _) = nn.Linear(2, 2), dist.new_subgroups(1)
        network = DistributedDataParallel(model, process_group=own_group)
        self.assertEqual(warnings_of_first_steps(model, network), [])


unittest.main(argv=[sys.argv[0], *sys.argv[2:]], failfast=True)

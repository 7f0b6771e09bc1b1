"""Tests FSDP2 with two shards by two replicas, against replicas that are not sharded."""

import copy
import shutil
import sys
import unittest

import torch
import torch.distributed as dist
from libgossip.torch import SGD, AdamW, wrap
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close
from torch_support import collected_warnings, new_folder, world

import libgossip
from libgossip import InputError

mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replica", "shard"))
replica, shard = mesh.get_coordinate()
same_shard = world.split(shard)
EXACT = {"rtol": 0, "atol": 0}


def plain_model(seed=0, dtype=torch.float32):
    """Seven rows are sharded unevenly, and the single row leaves one shard empty."""
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 6), nn.Linear(6, 1)).to(dtype)


def sharded_model(seed=0, dtype=torch.float32, on=None):
    model = plain_model(seed, dtype)
    for module in (model[0], model):
        fully_shard(module, mesh=on or mesh["shard"])
    return model


def inputs_of(step, ranks):
    seeds = (4 * step + rank for rank in ranks)
    return torch.cat([torch.randn(3, 5, generator=torch.Generator().manual_seed(s)) for s in seeds])


def train(model, optimizer, steps):
    """A replica that is not sharded takes the batches of both its ranks."""
    ranks = [world.rank] if hasattr(model, "reshard") else [2 * replica, 2 * replica + 1]
    for step in steps:
        optimizer.zero_grad()
        inputs = inputs_of(step, ranks).to(model[0].weight.dtype)
        (model(inputs) - 1).square().mean().backward()
        optimizer.step()
    return weights_of(model)


def weights_of(model):
    tensors = model.state_dict().values()
    return [t.full_tensor() if hasattr(t, "full_tensor") else t.clone() for t in tensors]


def adamw(model, **options):
    return AdamW(model.named_parameters(), 0.01, buffers=model, **options)


def wrapped(model, **options):
    return wrap(torch.optim.AdamW(model.parameters(), 0.01), **options)


def on_rank_0(action, *arguments):
    world.barrier()
    if world.rank == 0:
        action(*arguments)
    world.barrier()


class ShardsTest(unittest.TestCase):
    def test_uncompressed_gossip_equals_the_unsharded_run(self):
        for make in (
            adamw,
            wrapped,
            lambda m, **o: wrapped(m, average_gradients=True, **o),
            lambda m, **o: SGD(m.parameters(), 0.1, 0.9, algorithm="allreduce", **o),
            lambda m, **o: adamw(m, local_steps=3, outer_optimizer="nesterov", **o),
        ):
            # The replicas start out different, so the broadcast is tested too.
            ours, plain = sharded_model(replica), plain_model(replica)
            optimizer, reference = make(ours), make(plain, world=same_shard)
            self.assertEqual((optimizer.world.rank, optimizer.world.size), (replica, 2))
            assert_close(train(ours, optimizer, range(8)), train(plain, reference, range(8)))
            assert_close(
                optimizer.consensus_distance(),
                reference.consensus_distance(),
                rtol=1e-3,
                atol=1e-12,
            )

    def test_the_replicas_group_may_be_passed_as_the_world(self):
        replicas = libgossip.init(mesh.get_group("replica"))
        libgossip.init()
        first, second = sharded_model(), sharded_model()
        expected = train(first, adamw(first), range(3))
        assert_close(train(second, adamw(second, world=replicas), range(3)), expected, **EXACT)

    def test_an_evaluation_sees_the_average_and_changes_nothing(self):
        ours, plain, undisturbed = sharded_model(), plain_model(), sharded_model()
        optimizer, reference = adamw(ours), adamw(plain, world=same_shard)
        train(ours, optimizer, range(3))
        train(plain, reference, range(3))
        inputs = inputs_of(0, [0])
        with torch.no_grad():
            ours(inputs)  # FSDP keeps the root's full parameters after this.
            with optimizer.averaged(), reference.averaged():
                assert_close(ours(inputs), plain(inputs))
        expected = train(undisturbed, adamw(undisturbed), range(6))
        assert_close(train(ours, optimizer, range(3, 6)), expected, **EXACT)

    def test_the_average_model_has_the_mean_of_all_ranks_buffers(self):
        model = sharded_model()
        model.register_buffer("statistic", torch.zeros(2))
        optimizer = adamw(model)
        model.statistic.fill_(world.rank)
        with optimizer.averaged():
            self.assertEqual(model.statistic.tolist(), [1.5, 1.5])
        self.assertEqual(model.statistic.tolist(), [world.rank] * 2)

    def test_a_checkpoint_resumes_bitwise(self):
        for make, dtype in ((adamw, torch.bfloat16), (wrapped, torch.float32)):
            folder, models = new_folder(), (sharded_model(0, dtype), sharded_model(1, dtype))
            for model in models:
                model[2].bias.requires_grad_(False)
            first, second = (make(model, compressor="int4") for model in models)
            self.assertIsNone(second.load(folder))
            for step in range(3):
                train(models[0], first, [step])
                first.save(folder, own={"rank": bytes([world.rank])})
            world.barrier()
            self.assertEqual(len(list(folder.glob("shard-*-of-2/*-step-*"))), 4)
            result = second.load(folder)
            self.assertEqual((result.step, result.exact), (3, True))
            self.assertEqual(result.own["rank"], bytes([world.rank]))
            expected = train(models[0], first, range(3, 6))
            assert_close(train(models[1], second, range(3, 6)), expected, **EXACT)

    def test_all_shards_resume_from_the_newest_checkpoint_that_all_have_intact(self):
        folder, model = new_folder(), sharded_model()
        optimizer = adamw(model)
        history, paths = [], []
        for step in range(3):
            history.append(train(model, optimizer, [step]))
            paths.append(optimizer.save(folder, keep=3))
        for path in (paths[1], world.broadcast(str(paths[1]))):
            self.assertEqual(optimizer.load(path).step, 2)
        on_rank_0(shutil.rmtree, folder / "shard-1-of-2/000003-step-3")
        on_rank_0((folder / "shard-0-of-2/000002-step-2/rank-1.safetensors").write_bytes, b"")
        with collected_warnings() as texts:
            self.assertEqual(optimizer.load(folder).step, 1)
        self.assertRegex(" ".join(texts), "lacks a shard.*damaged")
        assert_close(weights_of(model), history[0], **EXACT)
        on_rank_0(shutil.rmtree, folder / "shard-1-of-2")
        self.assertRaisesRegex(InputError, "all its shards intact", optimizer.load, folder)

    def test_one_replica_resumes_from_the_average_of_two(self):
        folder, model, other = new_folder(), sharded_model(), sharded_model(1)
        optimizer = adamw(model)
        train(model, optimizer, range(3))
        optimizer.save(folder)
        with collected_warnings():
            self.assertFalse(adamw(other, world=world.split(replica)).load(folder).exact)
        with optimizer.averaged():
            assert_close(weights_of(other), weights_of(model))

    def test_a_checkpoint_with_another_sharding_is_refused(self):
        sharded, plain = adamw(sharded_model()), adamw(plain_model())
        for saver, loader in ((sharded, plain), (plain, sharded)):
            folder = new_folder()
            saver.save(folder)
            self.assertRaisesRegex(InputError, "shard it in the same way", loader.load, folder)

    def test_pytorch_s_distributed_state_dictionary_round_trips(self):
        first, second = sharded_model(), sharded_model(1)
        saver, loader = (AdamW(m.parameters(), algorithm="allreduce") for m in (first, second))
        train(first, saver, range(3))
        weights, state = copy.deepcopy(get_state_dict(first, saver))
        set_state_dict(second, loader, model_state_dict=weights, optim_state_dict=state)
        assert_close(train(second, loader, range(3)), train(first, saver, range(3)), **EXACT)

    def test_what_would_act_on_one_shard_only_is_refused(self):
        model = sharded_model()
        self.assertRaisesRegex(InputError, "clip_grad_norm_", adamw, model, clip_norm=1)
        for make in (adamw, wrapped):
            self.assertRaisesRegex(InputError, "one shard only", make, model, skip_non_finite=True)
        self.assertRaisesRegex(InputError, "fewer rows", AdamW, model[3].parameters())
        self.assertRaisesRegex(InputError, "all_reduce", adamw(model).raise_flags, 1)
        self.assertRaisesRegex(
            InputError, "'0.weight' is replicated", adamw, sharded_model(on=mesh)
        )


result = unittest.main(argv=[sys.argv[0], *sys.argv[2:]], failfast=True, exit=False).result
dist.destroy_process_group()
sys.exit(not result.wasSuccessful())

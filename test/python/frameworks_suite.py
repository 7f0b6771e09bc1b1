"""Tests the integrations on two ranks, in a network namespace that nothing else uses.

The arguments are a scratch folder with the file text.txt, and the tests to run.
"""

import os
import shutil
import sys
import unittest
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from framework_runs import (
    FRAMEWORKS,
    Job,
    Module,
    make_lightning_trainer,
    make_trainer,
    with_lightning,
    with_trainer,
)
from libgossip.integrations.accelerate import GossipAccelerator
from libgossip.torch import AdamW, all_gather
from lightning.pytorch import Callback
from safetensors.torch import load_file
from small_gpt2 import load_text, make_model
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.testing import assert_close
from torch_support import (
    collected_warnings,
    is_same_on_all,
    model_is_same_on_all,
    new_folder,
    world,
)

from libgossip import InputError

TRAIN, VALIDATION = load_text(Path(sys.argv[1], "text.txt"))
NAME = "transformer.h.0.mlp.c_fc.weight"
DTYPES = (torch.float32, torch.bfloat16)
EXACT = {"rtol": 0, "atol": 0}


def make_job(steps=8, interval=4, dtype=torch.float32, folder=None, resume_step=0, **options):
    data = TRAIN, VALIDATION[:16]
    folder = folder or new_folder()
    return Job(make_model().to(dtype), data, folder, steps, interval, options, resume_step)


def interface_bits():
    (line,) = (line for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line)
    return 8 * int(line.split(":")[1].split()[8])


def validation_loss(model):
    with torch.no_grad():
        return model.eval()(**torch.utils.data.default_collate(VALIDATION)).loss.item()


class Observer:
    """Records the model's training batches, and one of its weights at each evaluation."""

    def __init__(self, model):
        self.batches, self.evaluated = [], []
        model.register_forward_pre_hook(self.record, with_kwargs=True)

    def record(self, model, _, inputs):
        if model.training:
            self.batches.append(inputs["input_ids"])
        else:
            self.evaluated.append(model.get_parameter(NAME).detach().clone())


class FrameworksTest(unittest.TestCase):
    def test_ranks_get_distinct_batches_evaluate_the_average_and_resume_bitwise(self):
        for train in FRAMEWORKS:
            with self.subTest(train.__name__), collected_warnings() as texts:
                job = make_job(compressor="int4")
                observer = Observer(job.model)
                saved_weights = train(job)
                world.barrier()
                windows = all_gather(torch.cat(observer.batches[:4]))
                self.assertEqual(len(windows.unique(dim=0)), 4 * 8 * world.size)

                path = next(job.folder.glob("**/000001-step-4"))
                own = [load_file(path / f"rank-{r}.safetensors")[f"value/{NAME}"] for r in (0, 1)]
                self.assertFalse(torch.equal(*own))
                assert_close(observer.evaluated[0].flatten(), sum(own).flatten() / 2)
                assert_close(saved_weights(4)[NAME], observer.evaluated[0], **EXACT)
                self.assertTrue(model_is_same_on_all(job.model))

                resumed = make_job(folder=job.folder, resume_step=4, compressor="int4")
                observer = Observer(resumed.model)
                train(resumed)
                self.assertEqual(len(observer.batches), 4)
                assert_close(resumed.model.state_dict(), job.model.state_dict(), **EXACT)
            self.assertEqual(texts, [])

    def test_the_network_interface_confirms_bits_sent(self):
        for train in FRAMEWORKS:
            readings = []

            def read(optimizer, *_, readings=readings):
                if optimizer.last_step.step in (2, 32):
                    # At most this step's round is still in flight, which is 3% of the bits.
                    reported = sum(world.all_gather(optimizer.bits_sent))
                    readings.append((interface_bits(), reported))
                    world.barrier()

            with register_optimizer_step_post_hook(read):
                train(make_job(32, 32, compressor="int4"))
            counted, reported = (after - before for before, after in zip(*readings))
            print(f"{train.__name__}: bits_sent is {reported / counted:.3f} of the interface's")
            self.assertAlmostEqual(reported / counted, 1, delta=0.1)

    def test_bfloat16_weights_end_within_one_percent_of_the_float32_loss(self):
        full = bool(os.environ.get("GOSSIP_FULL"))
        steps = 600 if full else 20
        # Without clipping, merely rounding the initial weights moves the float32 loss by 4%.
        options = {"compressor": "int4", "clip_norm": 1.0}
        for train in FRAMEWORKS if full else FRAMEWORKS[:1]:
            jobs = []
            for dtype in DTYPES:
                # Making a job resets the seed, so both runs get the same dropout masks.
                jobs.append(make_job(steps, steps, dtype, **options))
                train(jobs[-1])
            self.assertEqual(jobs[1].model.dtype, torch.bfloat16)
            wide, narrow = (validation_loss(job.model) for job in jobs)
            print(f"{train.__name__}: loss {wide:.4f} in float32, {narrow:.4f} in bfloat16")
            self.assertLess(wide, 0.7 * validation_loss(make_model()))
            self.assertAlmostEqual(narrow / wide, 1, delta=0.01)

    def test_trainer_with_allreduce_equals_trainer_with_ddp_and_resumes_from_it(self):
        settings = {"max_grad_norm": 0, "adam_epsilon": 1e-4, "gradient_accumulation_steps": 2}
        ddp, ours = make_job(4, 2), make_job(4, 2, algorithm="allreduce")
        make_trainer(ddp, transformers.Trainer, **settings).train()
        trainer = make_trainer(ours, **settings)
        trainer.train()
        self.assertIsInstance(trainer.gossip_optimizer, AdamW)
        assert_close(ours.model.state_dict(), ddp.model.state_dict())

        resumed = make_job(4, 2, algorithm="allreduce")
        with collected_warnings() as texts:
            make_trainer(resumed, **settings).train(str(ddp.folder / "checkpoint-2"))
        self.assertRegex(" ".join(texts), "no gossip state")
        assert_close(resumed.model.state_dict(), ddp.model.state_dict())

    def test_trainer_wraps_other_optimizers_and_loads_its_best_model(self):
        job = make_job(4, 2)
        trainer = make_trainer(
            job, optim="sgd", load_best_model_at_end=True, greater_is_better=True
        )
        trainer.train()
        best = load_file(job.folder / "checkpoint-2/model.safetensors")
        assert_close(job.model.get_parameter(NAME).data, best[NAME], **EXACT)
        self.assertGreater(trainer.gossip_optimizer.bits_sent, 0)

    def test_trainer_broadcasts_frozen_weights_and_leaves_them_out_of_the_gossip_state(self):
        job = make_job(2, 2)
        job.model.get_parameter(NAME).requires_grad_(False).fill_(0.01 * (1 + world.rank))
        with_trainer(job)
        self.assertTrue((job.model.get_parameter(NAME) == 0.01).all())
        (path,) = job.folder.glob("checkpoint-2/gossip/*/*/average.safetensors")
        trained = {name for name, p in job.model.named_parameters() if p.requires_grad}
        self.assertEqual(set(load_file(path)), trained)

    def test_gossip_state_beside_newer_weights_is_not_used(self):
        old = make_job(2, 2)
        with_trainer(old)
        new = make_job(2, 2, folder=old.folder)
        make_trainer(new, save_only_model=True, seed=7).train()
        world.barrier()
        resumed = make_job(3, 2, folder=old.folder, resume_step=2)
        observer = Observer(resumed.model)
        with collected_warnings() as texts:
            make_trainer(resumed, eval_on_start=True).train(str(old.folder / "checkpoint-2"))
        self.assertRegex(" ".join(texts), "belongs to other weights")
        assert_close(observer.evaluated[0], new.model.get_parameter(NAME).data)

    def test_tensors_that_no_optimizer_has_are_broadcast_as_under_ddp(self):
        def with_other_tensors():
            job = make_job(1, 1)
            job.model.norm = torch.nn.BatchNorm1d(2)
            job.model.norm.weight.data.fill_(world.rank)
            job.model.norm.running_mean.fill_(world.rank)
            return job, AdamW(job.model.transformer.parameters())

        def in_accelerate(job, optimizer):
            GossipAccelerator(cpu=True).prepare(job.model, optimizer)

        def in_lightning(job, optimizer):
            module = Module(job)
            module.configure_optimizers = lambda: optimizer
            make_lightning_trainer(job).fit(module, *job.loaders())

        for start in (in_accelerate, in_lightning):
            job, optimizer = with_other_tensors()
            with collected_warnings() as texts:
                start(job, optimizer)
            self.assertTrue(model_is_same_on_all(job.model))
            self.assertRegex(" ".join(texts), "no optimizer has the buffer '.*norm.running_mean'")

    def test_lightning_s_callbacks_see_the_average_and_may_swap_other_weights_in(self):
        class Swap(Callback):
            def __init__(self, weight, restores):
                self.weight, self.restores, self.saw_average = weight, restores, []

            def on_validation_start(self, *_):
                self.on_train_end()
                self.before = self.weight.clone()
                self.weight.fill_(7)

            def on_validation_end(self, *_):
                if self.restores:
                    self.weight.copy_(self.before)

            def on_train_end(self, *_):
                self.saw_average.append(is_same_on_all(self.weight))

        expected = make_job(4, 2)
        with_lightning(expected)
        for restores in (True, False):
            job = make_job(4, 2)
            trainer = make_lightning_trainer(job, save_on_train_epoch_end=True)
            swap = Swap(job.model.get_parameter(NAME).data, restores)
            trainer.callbacks.insert(0, swap)
            with collected_warnings() as texts:
                trainer.fit(Module(job), *job.loaders())
            self.assertEqual(swap.saw_average, [True] * 3)
            self.assertEqual(any("are discarded" in text for text in texts), not restores)
            assert_close(job.model.state_dict(), expected.model.state_dict(), **EXACT)

    def test_a_node_group_resumes_although_it_has_no_state_dictionary(self):
        for train in (with_trainer, with_lightning):
            job = make_job(4, 2, group_size=2)
            train(job)
            world.barrier()
            resumed = make_job(4, 2, folder=job.folder, resume_step=2, group_size=2)
            train(resumed)
            assert_close(resumed.model.state_dict(), job.model.state_dict(), **EXACT)

    def test_lightning_removes_gossip_state_with_its_file_and_resumes_without_it(self):
        job = make_job(6, 2)
        trainer = make_lightning_trainer(job, save_top_k=1, save_last="link")
        trainer.fit(Module(job), *job.loaders())
        world.barrier()
        names = {path.name for path in job.folder.iterdir()}
        self.assertEqual(names, {"last.ckpt", "step=6.ckpt", "step=6.ckpt.gossip"})
        for warnings in (0, 1):
            longer = make_job(8, 2)
            with collected_warnings() as texts:
                make_lightning_trainer(longer).fit(
                    Module(longer), *longer.loaders(), ckpt_path=job.folder / "last.ckpt"
                )
            self.assertEqual(len(texts), warnings, texts)
            shutil.rmtree(job.folder / "step=6.ckpt.gossip", ignore_errors=True)
            world.barrier()

    def test_an_optimizer_that_would_not_gossip_with_all_ranks_is_refused(self):
        job, accelerator = make_job(), GossipAccelerator(cpu=True)
        plain = torch.optim.AdamW(job.model.parameters())
        self.assertRaisesRegex(InputError, "does not gossip", accelerator.prepare, plain)
        self.assertRaisesRegex(InputError, "no optimizer", accelerator.backward, torch.zeros(()))
        alone = AdamW(job.model.parameters(), world=world.split(world.rank))
        self.assertRaisesRegex(InputError, "distinct batches", accelerator.prepare, alone)
        self.assertRaisesRegex(InputError, "no optimizer", accelerator.average_parameters)
        trainer = make_trainer(make_job(compressor="int4"))
        trainer.optimizer = AdamW(trainer.model.parameters())
        self.assertRaisesRegex(InputError, "gossips already", trainer.train)
        module = Module(job)
        module.configure_optimizers = lambda: plain
        with self.assertRaisesRegex(InputError, "does not gossip"):
            make_lightning_trainer(job).fit(module, *job.loaders())


result = unittest.main(argv=[sys.argv[0], *sys.argv[2:]], failfast=True, exit=False).result
dist.destroy_process_group()
sys.exit(not result.wasSuccessful())

"""Compares the LibTorch models with PyTorch and torchvision."""

import collections
import math

import numpy as np
from harness import FULL, GOSSIP, ROOT, ProgramTest, needs_torch
from safetensors.numpy import load_file
from samples import write_cifar, write_text

PYTHON = ROOT / ".torch/bin/python"
ZOO = """
import sys, numpy, torch, torchvision, safetensors.torch
torch.manual_seed(1)
model = getattr(torchvision.models, sys.argv[1])(num_classes=3)
x, y = torch.rand(6, 3, 40, 40), torch.arange(6) % 3
model(x)  # This updates the batch-norm statistics.
for half in ("train", "test"):
    numpy.save(f"x_{half}.npy", x.numpy()), numpy.save(f"y_{half}.npy", y.numpy())
safetensors.torch.save_file(model.state_dict(), "weights.safetensors")
torch.jit.script(model).save("my script.pt")
x = (x - x.mean()) / x.std(unbiased=False)
for mode in (model.eval, model.train):
    print(torch.nn.functional.cross_entropy(mode()(x), y).item())
"""
DROPOUT = """
import torch
from torch.nn import Dropout, Flatten, Linear, ReLU, Sequential
torch.manual_seed(0)
layers = Flatten(), Linear(3072, 9), ReLU(), Dropout(0.5), Linear(9, 1000)
torch.jit.script(Sequential(*layers)).save("script.pt")
"""


@needs_torch
class DeepTest(ProgramTest):
    def test_parameter_counts_are_the_standard_ones(self):
        for model, data, count in (
            ("resnet50", "synthetic:3x8x8", 25_557_032),
            ("resnet18", "synthetic:3x8x8", 11_689_512),
            ("resnet20", "synthetic", 272_474),
            ("resnet32", "synthetic", 466_906),
            ("resnet56", "synthetic", 855_770),
            ("small-resnet:50:bottleneck", "synthetic:3x8x8", 776_794),
            ("small-resnet:56:bottleneck", "synthetic:3x8x8", 869_530),
        ):
            run = self.train(
                "--model", model, "--data", data, "--steps", 0, "--checkpoint-every", 0
            )
            self.assertEqual(run.summary["parameters"], count)

    def test_residual_branches_can_start_at_zero(self):
        flags = ("--model", "small-resnet:8:bottleneck", "--data", "synthetic:3x8x8", "--steps", 0)
        model = load_file(self.train(*flags, "--zero-init-residual").folder / "model.safetensors")
        scales = [name for name in model if name.endswith("weight") and model[name].ndim == 1]
        zeroed = {name for name in scales if not model[name].any()}
        self.assertEqual(zeroed, {f"layer{stage}.0.bn3.weight" for stage in (1, 2, 3)})
        self.assertAlmostEqual(model["fc.weight"].std(), 0.01, delta=0.001)

    def test_torchvisions_weights_and_scripts_give_torchvisions_losses(self):
        for name in ("resnet50", "resnet18") if FULL else ("resnet50",):
            evaluating, training = map(float, self.call(PYTHON, "-c", ZOO, name).stdout.split())
            for flags in ((name, "--init", "weights.safetensors"), ("torchscript:my script.pt",)):
                flags = ("--data", self.scratch, "--checkpoint-every", 0, "--model", *flags)
                loss = self.train(*flags, "--steps", 0).summary["test_loss"]
                self.assertAlmostEqual(loss / evaluating, 1, 3)
                loss = self.train(*flags, "--steps", 1, "--lr", 0).summary["train_loss"]
                self.assertAlmostEqual(loss / training, 1, 3)

    def resumed_equals_straight(self, *flags):
        flags = (*flags, "--workers", 2, "--lr-schedule", "constant", "--compressor", "sign")
        flags += ("--topology", "ring")
        run = self.train(*flags, "--steps", 3)
        self.call(GOSSIP, "train", "--out", run.folder, "--resume", "--steps", 6, ranks=2)
        straight = self.train(*flags, "--steps", 6)
        self.assertEqual(run.model, straight.model)
        self.assertEqual(run.summary.get("loss_scales"), straight.summary.get("loss_scales"))
        return load_file(run.folder / "model.safetensors")

    def test_statistics_dropout_and_carried_state_resume_bitwise(self):
        write_cifar(self.scratch / "cifar", count=8)
        flags = ("--data", "cifar", "--batch-size", 2, "--accumulate", 2)
        model = self.resumed_equals_straight(*flags, "--model", "resnet20")
        self.assertNotEqual(model["layer3.0.downsample.1.running_mean"][0], 0)
        self.call(PYTHON, "-c", DROPOUT)
        model = self.resumed_equals_straight(
            *flags, "--model", "torchscript:script.pt", "--lr", 1e-3
        )
        self.assertEqual(model["4.weight"].shape, (10, 9))
        write_text(self.scratch / "text", "Gen1:1-31", "Gen2:1-3", "Gen2:4-9")
        model = self.resumed_equals_straight(
            *flags, "--data", "text", "--model", "lstm:16:bptt=5:dropout=0.3"
        )
        self.assertNotIn("decoder.weight", model)

    def test_accumulating_equals_a_larger_batch_and_bf16_comes_close(self):
        write_text(self.scratch / "text", "Gen1:1-31", "Gen2:1-3", "Gen2:4-9")
        flags = ("--data", "text", "--model", "lstm:16:bptt=7", "--epochs", 1, "--lr", 1)
        whole, pieces, rounded = (
            self.train(*flags, "--batch-size", *more).summary["test_loss"]
            for more in ((6,), (2, "--accumulate", 3), (6, "--amp", "bf16", "--deterministic"))
        )
        self.assertAlmostEqual(pieces, whole, 4)
        self.assertTrue(0 < abs(rounded - whole) < 0.05)

    def test_fp16_scales_the_loss_skips_overflows_and_resumes_bitwise(self):
        # A single sample's gradient has elements above 1, which overflow at the first scale.
        self.call(PYTHON, "-c", DROPOUT)
        write_cifar(self.scratch / "cifar", count=8)
        flags = ("--data", "cifar", "--model", "torchscript:script.pt", "--batch-size", 1)
        flags += ("--lr", 1e-3)
        self.resumed_equals_straight(*flags, "--amp", "fp16")
        summary = self.train(*flags, "--amp", "fp16", "--steps", 12, "--workers", 2).summary
        for scale, skipped in zip(summary["loss_scales"], summary["skipped_steps"], strict=True):
            self.assertTrue(0 < skipped < 12)
            self.assertEqual(scale, 2 ** (16 - skipped))

    def test_fp16_without_an_overflow_takes_the_steps_of_float32(self):
        write_text(self.scratch / "text", "Gen1:1-31", "Gen2:1-3", "Gen2:4-9")
        flags = ("--data", "text", "--model", "lstm:16:bptt=7", "--epochs", 1, "--lr", 1)
        flags += ("--batch-size", 3, "--accumulate", 2, "--clip-norm", 0.2)
        wide, narrow = (self.train(*flags, "--amp", amp).summary for amp in ("none", "fp16"))
        self.assertEqual(narrow["skipped_steps"], [0])
        self.assertTrue(0 < abs(narrow["test_loss"] - wide["test_loss"]) < 0.005)

    def test_batch_norms_can_be_excluded_from_weight_decay(self):
        flags = ("--data", "synthetic:3x8x8", "--model", "resnet20", "--steps", 1)
        plain, excluded = (
            load_file(self.train(*flags, *more).folder / "model.safetensors")
            for more in ((), ("--weight-decay", 1, "--no-decay-norms"))
        )
        for name in plain:
            self.assertEqual(
                np.array_equal(plain[name], excluded[name]),
                plain[name].ndim == 1 and name != "fc.bias",
                name,
            )

    def test_the_lstm_is_far_better_than_the_unigram_model(self):
        tokens = write_text(self.scratch / "text")
        counts = collections.Counter(tokens["train"])
        total = len(tokens["train"]) + len(counts) + 1  # add-one smoothing
        unigram = math.exp(-np.mean([math.log((counts[w] + 1) / total) for w in tokens["test"]]))
        run = self.train(
            *("--data", "text", "--model", "lstm:64:layers=1:bptt=20", "--epochs", 3, "--lr", 20),
            *("--momentum", 0, "--clip-norm", 0.25, "--batch-size", 4),
            ranks=2,
        )
        print("perplexity", run.summary["test_perplexity"], "and of unigrams", unigram)
        self.assertLess(run.summary["test_perplexity"], 0.6 * unigram)
        self.assertEqual(run.records("evaluation")[0]["samples"], len(tokens["test"]) - 1)

    def test_unsuitable_models_and_data_are_refused(self):
        self.assert_refused("needs images", "--model", "resnet20", "--data", "synthetic:5")
        script = self.write_file("not a script")
        self.assert_refused("is not a TorchScript", "--model", f"torchscript:{script}")
        self.assert_refused("wiki.train.tokens", "--model", "lstm", "--data", "wikitext2")

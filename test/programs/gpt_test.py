"""Compares the transformer and its data loading with plain PyTorch."""

import gzip
import math
import os
import struct

import numpy as np
from harness import (
    CHECK_GLOO_EXIT,
    GOSSIP,
    ROOT,
    TORCH_PYTHON,
    ProgramTest,
    Run,
    full_only,
    needs_torch,
)
from safetensors.numpy import load_file
from samples import write_text

TINY = ("--model", "gpt:8:layers=1:heads=2:context=8", "--local-optimizer", "adamw", "--lr", 0.01)
TOKENS = np.random.default_rng(1).integers(0, 300, 2000).astype("<u2")


def llm_c_file(tokens, magic=20240520, version=1):
    return struct.pack("<3i1012x", magic, version, len(tokens)) + tokens.tobytes()


@needs_torch
class GptTest(ProgramTest):
    def folder_of(self, files):
        folder = self.new_path()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def texts(self):
        folder = self.new_path()
        write_text(folder, "Gen1:1-31", "Gen2:1-3", "Gen2:4-9")
        return [
            (folder / f"wiki.{name}.tokens").read_bytes() for name in ("train", "valid", "test")
        ]

    def run_on(self, files, *flags):
        return self.train(*TINY, "--data", self.folder_of(files), "--steps", 3, *flags)

    def test_losses_and_a_step_match_pytorch(self):
        first, second, third = self.texts()
        folder = self.folder_of({"b.txt": first, "a/z.rst": second, "c": third})
        flags = ("--model", "gpt:24:layers=2:heads=3:context=16", "--data", folder)
        flags += ("--local-optimizer", "adamw:eps=1e-4", "--lr", 0.01)
        trained = self.train(*flags, "--steps", 30)
        weights = trained.folder / "model.safetensors"
        output = self.call(TORCH_PYTHON, "-B", ROOT / "test/python/score_gpt.py", folder, weights)
        before, after = map(float, output.stdout.split())
        self.assertAlmostEqual(trained.summary["test_loss"], before, 4)
        self.assertAlmostEqual(trained.summary["test_bits_per_byte"], before / math.log(2), 4)
        self.assertIn("bits per byte", trained.output.stdout)
        flags += ("--init", weights, "--batch-size", 1000, "--weight-decay", 5, "--steps", 1)
        self.assertAlmostEqual(self.train(*flags).summary["test_loss"], after, 4)

    def test_it_has_gpt_2s_parameters(self):
        width, layers, context, vocabulary = 16, 3, 8, 50257
        model = f"gpt:{width}:layers={layers}:context={context}:vocab={vocabulary}"
        run = self.train("--model", model, "--data", "synthetic:samples=1000", "--steps", 0)
        per_layer = 12 * width**2 + 13 * width
        self.assertEqual(
            run.summary["parameters"], layers * per_layer + (vocabulary + context + 2) * width
        )

    def test_ranks_resume_bitwise_and_evaluating_changes_nothing(self):
        flags = (*TINY, "--data", self.write_file(self.texts()[0]), "--workers", 2)
        flags += ("--compressor", "rotated-sign", "--lr-schedule", "constant", "--batch-size", 2)
        run = self.train(*flags, "--steps", 5, "--eval-every", "2steps")
        self.call(GOSSIP, "train", "--out", run.folder, "--resume", "--steps", 9, ranks=2)
        self.assertEqual([each["step"] for each in run.records("evaluation")], [2, 4, 5, 6, 8, 9])
        self.assertEqual(run.model, self.train(*flags, "--steps", 9).model)

    def test_openblas_keeps_to_the_threads_flag(self):
        # With these shapes, OpenBLAS rounds differently if it divides a product among threads.
        flags = ("--model", "gpt:100:layers=1:heads=2:context=50", "--batch-size", 9)
        flags += ("--data", "synthetic:samples=1000", "--steps", 2, "--threads", 1)
        one, two = (self.train(*flags, env={"OPENBLAS_NUM_THREADS": count}) for count in "12")
        self.assertEqual(one.model, two.model)

    def test_text_reads_the_same_however_it_was_saved(self):
        first, second, third = self.texts()
        clean = self.run_on({"a.txt": first, "b.txt": second, "c/d.txt": third})
        folder = self.folder_of(
            {
                "a.txt": b"\xef\xbb\xbf" + first.replace(b"\n", b"\r\n"),
                "b.txt.gz": gzip.compress(second.rstrip(b"\n")),
                "c/d.txt": third.decode().encode("utf-16"),
                "c/figure.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
                ".git/HEAD": b"ref: refs/heads/main\n",
            }
        )
        (folder / "c/loop").symlink_to(folder)
        os.mkfifo(folder / "pipe")
        run = self.train(*TINY, "--data", folder, "--steps", 3)
        self.assertEqual(run.model, clean.model)
        self.assertIn("figure.png", run.output.stdout)

    def test_names_split_the_text_only_if_they_give_training_and_held_out_data(self):
        train, valid, test = self.texts()
        run = self.run_on({"train/a": train, "val.txt": valid, "test.txt": test, "README": b"Hi"})
        (record,) = run.records("evaluation")
        self.assertEqual(record["samples"], len(test) - 1)
        self.assertIn("validation_loss", record)
        run = self.run_on({"the last train.txt": train, "other.txt": test})
        held = (len(train) + len(test)) // 32 // 10
        self.assertEqual(run.records("evaluation")[0]["samples"], 32 * (held - 1))
        folder = self.folder_of({"train.txt": train, "test.txt": test, "more.txt": valid})
        self.assert_refused("more.txt", *TINY, "--data", folder)

    def test_test_data_inside_the_training_folder_are_not_trained_on(self):
        text, _, held = self.texts()
        for train, test, contents in (
            ("corpus.txt", "test.txt", (text, held)),
            ("corpus.txt", "more/held.txt", (text, held)),
            ("1.bin", "2.bin", (TOKENS[:1500].tobytes(), TOKENS[1500:].tobytes())),
        ):
            folder = self.folder_of(dict(zip((train, test), contents)))
            flags = (*TINY, "--steps", 3, "--test-data", folder / test, "--data")
            self.assertEqual(
                self.train(*flags, folder).model, self.train(*flags, folder / train).model
            )
        run = self.run_on({"corpus.txt": text, "test.txt": held})
        self.assertIn("test.txt' is also used for training", run.output.stdout)

    def test_the_token_files_of_nanogpt_and_llm_c_give_the_same_run(self):
        train, held = TOKENS[:1601], TOKENS[1601:]
        plain = self.run_on(
            {"train.bin": train.tobytes(), "val.bin": held.tobytes(), "input.txt": b"x"}
        )
        # The shards share a token, so that they have the same windows as the whole file.
        shards = {"train/1.bin": train[:801], "train/2.bin": train[800:], "x_val_0.bin": held}
        sharded = self.run_on({name: llm_c_file(part) for name, part in shards.items()})
        self.assertEqual(plain.model, sharded.model)
        self.assertEqual(plain.records("evaluation")[0]["samples"], len(held) - 1)
        self.assertIn("only the .bin files", plain.output.stdout)
        self.assertIsNone(plain.summary["test_bits_per_byte"])
        self.assertAlmostEqual(
            plain.summary["test_perplexity"], math.exp(plain.summary["test_loss"])
        )
        weights = load_file(plain.folder / "model.safetensors")
        self.assertEqual(weights["transformer.wte.weight"].shape, (TOKENS.max() + 1, 8))

    def test_data_that_would_be_misread_are_refused(self):
        for words, content in (
            ("odd number of bytes", TOKENS.tobytes()[:-1]),
            ("32 or 64 bits", TOKENS.astype("<u4").tobytes()),
            ("32 or 64 bits", TOKENS.astype("<i8").tobytes()),
            ("declares 5024 bytes", llm_c_file(TOKENS)[:-2]),
            ("32-bit tokens", llm_c_file(TOKENS.astype("<u4"), 20240801, 7)),
            (".npy", b"\x93NUMPY" + TOKENS.tobytes()),
            ("it is empty", b""),
        ):
            self.assert_refused(words, *TINY, "--data", self.folder_of({"train.bin": content}))
        tokens = self.folder_of({"train.bin": TOKENS.tobytes()})
        self.assert_refused("at least 300", "--model", "gpt:vocab=299", "--data", tokens)
        self.assert_refused(
            "must be too", *TINY, "--data", tokens, "--test-data", self.write_file("ab")
        )
        self.assert_refused("must divide the width", "--model", "gpt:30", "--data", tokens)
        self.assert_refused("has no text", *TINY, "--data", self.folder_of({"a.png": b"\0"}))
        huge = self.write_file("text\n" * 20_000)
        os.truncate(huge, 2**31 + 1)
        self.assert_refused("2 GiB", *TINY, "--data", huge)

    def test_ddp_trains_the_same_transformer_into_a_folder_that_a_report_reads(self):
        folder, run = self.folder_of({"text": self.texts()[0]}), Run(self.new_path())
        script = (
            CHECK_GLOO_EXIT,
            ROOT / "bench/pytorch/gpt_ddp.py",
            "--rendezvous",
            self.new_path(),
        )
        self.call(
            TORCH_PYTHON,
            "-B",
            *script,
            "--data",
            folder,
            "--steps",
            40,
            "--out",
            run.folder,
            ranks=2,
        )
        self.assertLess(run.summary["test_bits_per_byte"], 7)
        report = self.call(GOSSIP, "report", run.folder, "--python", "none").stdout
        self.assertIn(f"{run.summary['test_bits_per_byte']:.3f}", report)

    @full_only
    def test_int2_keeps_most_of_what_all_reduce_gains_over_one_worker(self):
        def loss(lr, decay, *flags):
            config = ROOT / "examples/transformer.toml"
            return self.train(
                "--config", config, "--lr", lr, "--weight-decay", decay, *flags
            ).summary["test_bits_per_byte"]

        alone, allreduce = (
            loss(0.005, 0.1, "--compressor", "none", "--workers", 1),
            loss(0.014, 0.1, "--algorithm", "allreduce", "--compressor", "none"),
        )
        gain = (alone - loss(0.028, 0.05, "--extrapolate")) / (alone - allreduce)
        print("the share of the gain is", gain)
        self.assertGreater(gain, 0.9)

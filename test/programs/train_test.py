import json
import os
import pty

import numpy as np
import safetensors
from harness import GOSSIP, QUADRATIC, TRAJECTORIES, ProgramTest, Run, blobs, idx_bytes


def scores(path, images, labels):
    """Returns the loss, top-1 and top-5 of a saved model, computed with NumPy alone."""
    with safetensors.safe_open(path, "numpy") as file:
        about = file.metadata()
        x = (images.reshape(len(labels), -1) - float(about["input_mean"])) / float(
            about["input_std"]
        )
        for layer in range(1, len(about["widths"].split(","))):
            x = np.maximum(x, 0) if layer > 1 else x
            x = x @ file.get_tensor(f"fc{layer}.weight").T + file.get_tensor(f"fc{layer}.bias")
    right = x[np.arange(len(labels)), labels]
    ahead = (x > right[:, None]).sum(1)
    return np.mean(np.log(np.exp(x).sum(1)) - right), np.mean(ahead < 1), np.mean(ahead < 5)


class TrainTest(ProgramTest):
    def test_the_summary_scores_the_saved_model_on_every_test_sample(self):
        data = blobs()
        for model in ("mlp:12:9", "logistic"):
            run = self.train(
                "--data", self.write_data(data), "--model", model, "--workers", 3, "--batch-size", 4
            )
            loss, top1, top5 = scores(
                run.folder / "model.safetensors",
                data["t10k-images-idx3-ubyte"],
                data["t10k-labels-idx1-ubyte"],
            )
            self.assertAlmostEqual(run.summary["test_loss"], loss, places=5)
            self.assertEqual((run.summary["test_accuracy"], run.summary["test_top5"]), (top1, top5))
            self.assertEqual(len(run.records("evaluation")[-1]["worker_top5"]), 3)
        self.assertEqual(run.summary["parameters"], 17 * 7)
        self.assertGreater(top1, 0.3)

    def test_an_epoch_uses_every_sample_though_last_batches_are_short_or_empty(self):
        data = self.write_data()
        for algorithm in ("allreduce", "sgp", "choco"):
            run = self.train(
                *("--data", data, "--workers", 5, "--batch-size", 10, "--epochs", 2),
                *("--algorithm", algorithm, "--log-every", 1),
            )
            records = run.records("train")
            self.assertEqual([record["samples"] for record in records], [50, 50, 50, 50, 3] * 2)
            self.assertEqual([record["step"] for record in records], list(range(1, 11)))
            self.assertEqual(records[-1]["bits_sent"], run.summary["bits_sent"])
            self.assertEqual([record["epoch"] for record in run.records("evaluation")], [1, 2])

    def test_every_sample_of_a_short_batch_weighs_the_same(self):
        complete = ("--algorithm", "dpsgd", "--topology", "complete", "--no-overlap")
        for samples, method in (
            (65, ("--algorithm", "allreduce")),
            (65, ("--algorithm", "allreduce", "--group-size", 2)),
            (69, complete),
        ):
            flags = ("--data", self.write_data(blobs(samples)), "--lr-schedule", "constant")
            alone = self.train(*flags, "--batch-size", 64)
            four = self.train(*flags, *method, "--workers", 4, "--batch-size", 16)
            self.assertAlmostEqual(four.summary["test_loss"], alone.summary["test_loss"], places=5)

    def quadratic(self, targets, curvature=1):
        problem = {
            "tensor_sizes": [2],
            "start": [0, 0],
            "a": [[curvature] * 2] * len(targets),
            "b": [[target] * 2 for target in targets],
        }
        path = self.write_file(json.dumps(problem))
        return ("--model", "quadratic", "--data", path, "--workers", len(targets))

    def test_the_limit_of_divergence_follows_the_first_loss_of_all_workers(self):
        near = self.train(*self.quadratic([40, 41]), "--steps", 200)
        self.assertAlmostEqual(near.summary["test_loss"], 0.25, places=3)
        # Worker 0 starts at its optimum, and mixing takes its loss far above 1000.
        apart = self.train(*self.quadratic([0, 400]), "--steps", 100)
        self.call(GOSSIP, "train", "--out", apart.folder, "--resume", "--steps", 120)
        self.assertEqual(apart.summary["steps"], 120)
        wild = self.train(*self.quadratic([40, 41]), "--steps", 200, "--lr", 5, status=3)
        self.assert_one_error(wild.output, "the limit is 1.681e+05")

    def test_weights_that_overflow_are_not_saved(self):
        flags = ("--steps", 9, "--lr", 3e38, "--checkpoint-every", 1, "--eval-every", 0)
        run = self.train(*self.quadratic([4, 5]), *flags, status=3)
        self.assert_one_error(run.output, "held a NaN or an infinity on worker 0 in step 1")
        self.assertEqual(run.checkpoints(), [])

    def test_a_gradient_that_overflows_can_be_skipped(self):
        # Only worker 1's gradient overflows. So does the test loss, which ends the run.
        trace = self.new_path()
        flags = ("--steps", 3, "--eval-every", 0, "--trace-parameters", trace, "--skip-non-finite")
        run = self.train(*self.quadratic([0, 4], curvature=3e38), *flags, status=3)
        (warning,) = run.summary["warnings"]
        self.assertIn("rank 1, step 1: the gradient holds a NaN", warning)
        lines = [json.loads(line) for line in trace.read_text().splitlines()]
        self.assertEqual([line["parameters"] for line in lines], [[0, 0]] * 8)

    def test_the_divergence_message_names_a_non_contractive_compressor(self):
        flags = ("--compressor", "randk:0.1:unbiased", "--algorithm", "ef-allreduce")
        run = self.train(*QUADRATIC, *flags, "--workers", 4, "--steps", 300, status=3)
        self.assertIn("warning: the error of compressor 'randk:0.1:unbiased'", run.output.stdout)
        self.assert_one_error(run.output, "drop ':unbiased'")

    def test_traces_match_the_reference(self):
        keys = ("algorithm", "topology", "workers", "peers", "compressor", "copies", "lr")
        keys += ("momentum", "weight_decay", "consensus_stepsize", "overlap", "nesterov")
        cases = [
            case for case in json.loads(TRAJECTORIES.read_text())["cases"] if "topology" in case
        ]
        self.assertEqual(len(cases), 24)
        for case in cases:
            config = "".join(f"{key} = {json.dumps(case[key])}\n" for key in keys if key in case)
            trace = self.new_path()
            self.train(
                *(*QUADRATIC, "--config", self.write_file(config), "--lr-schedule", "constant"),
                *("--steps", 12, "--trace-parameters", trace),
            )
            lines = [json.loads(line) for line in trace.read_text().splitlines()]
            traced = {(line["step"], line["worker"]): line["parameters"] for line in lines}
            self.assertEqual(len(traced), 13 * case["workers"])
            for step, expected in case["parameters"].items():
                actual = [traced[int(step), worker] for worker in range(case["workers"])]
                np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, err_msg=config)

    def test_a_run_says_if_its_outer_periods_do_not_fit(self):
        for local_steps, notes in ((1, ["after every step"]), (4, ["ends in step 2 of"]), (5, [])):
            flags = ("--steps", 10, "--local-steps", local_steps, "--outer-optimizer", "nesterov")
            output = self.train(*QUADRATIC, *flags).output.stdout
            found = [note for note in ("after every step", "ends in step 2 of") if note in output]
            self.assertEqual(found, notes)

    def test_a_peer_schedule_takes_effect_at_its_epoch(self):
        run = self.train(
            *(*QUADRATIC, "--workers", 9, "--peers", "0:2,2:1", "--steps", 4, "--no-overlap")
        )
        bits = [0] + [record["bits_sent"] for record in run.records("train")]
        self.assertEqual(list(np.diff(bits) / (9 * (64 + 24 * 32))), [2, 2, 1, 1])
        self.assertEqual(list(run.summary["by_peers"]), ["2", "1"])

    def test_the_config_reproduces_the_run_and_evaluation_changes_nothing(self):
        first = self.train(
            *("--data", self.write_data().name, "--workers", 4, "--compressor", "qsgd:4"),
            *("--seed", 9, "--nesterov", "--peers", "0:2,3:1", "--warmup-epochs", 0.5),
        )
        config = first.folder / "config.toml"
        self.assertIn('consensus-stepsize = "auto"', config.read_text())
        again = self.train("--config", config, "--eval-every", 0, "--log-every", 1)
        self.assertEqual(again.model, first.model)
        self.assertNotEqual(self.train("--config", config, "--seed", 10).model, first.model)

    def test_evaluations_can_come_within_an_epoch_and_change_nothing(self):
        flags = ("--data", self.write_data(), "--workers", 3, "--batch-size", 7, "--epochs", 1)
        flags += ("--compressor", "int2", "--model", "mlp:8")
        plain = self.train(*flags)
        for every, steps in (("4steps", [4, 8, 10]), (0.25, [3, 5, 8, 10])):
            run = self.train(*flags, "--eval-every", every)
            again = self.train("--config", run.folder / "config.toml")
            self.assertEqual([record["step"] for record in again.records("evaluation")], steps)
            self.assertEqual(run.model, plain.model)
        self.assert_refused("500steps", *flags, "--eval-every", "1.5steps")

    def test_drift_gives_one_warning_and_its_remedy_works(self):
        flags = ("--model", "mlp:64:64", "--workers", 8, "--steps", 300, "--eval-every", "100steps")
        flags += ("--local-optimizer", "adamw", "--lr", 0.01, "--lr-schedule", "constant")
        run = self.train(*flags, "--compressor", "topk:0.001")
        (warning,) = run.summary["warnings"]
        self.assertRegex(warning, "drifted apart.*--compressor int4")
        self.assertEqual(run.output.stderr.count(warning), 1)
        self.assertEqual(self.train(*flags, "--compressor", "int4").summary["warnings"], [])

    def test_idx_files_give_the_same_model_however_they_were_saved(self):
        def model_of(folder):
            return self.train("--data", folder, "--model", "logistic", "--epochs", 1).model

        data = blobs()
        clean = model_of(self.write_data(data))
        self.assertEqual(model_of(self.write_data(data, zipped=True)), clean)
        for kind in ("i2", "i4", "f4", "f8"):
            typed = {name: array.astype(kind) for name, array in data.items()}
            self.assertEqual(model_of(self.write_data(typed)), clean)
        for rename in (
            lambda name: name.replace("-idx", ".idx"),
            lambda name: "emnist-digits-" + name.replace("t10k", "test"),
            lambda name: name.upper() + ".gz",  # A browser may unpack a file but keep its name.
        ):
            renamed = {rename(name): array for name, array in data.items()}
            self.assertEqual(model_of(self.write_data(renamed)), clean)

        cluttered = self.write_data(data, zipped=True)
        for name, array in data.items():
            (cluttered / name).write_bytes(idx_bytes(array))
            (cluttered / f"._{name}").write_bytes(b"resource fork")
        self.assertEqual(model_of(cluttered), clean)

    def test_a_run_is_overwritten_only_on_request_and_only_by_one_that_can_start(self):
        run = self.train(*QUADRATIC)
        (run.folder / "notes.txt").write_text("mine")
        before = run.model
        again = (GOSSIP, "train", *QUADRATIC, "--out", run.folder, "--steps", 9)
        self.assert_one_error(self.call(*again, status=2), "--overwrite")
        self.call(*again, "--overwrite", "--compressor", "zip", status=2)
        self.call(*again, "--overwrite", "--trace-parameters", "missing/trace", status=2)
        self.assertEqual(run.model, before)

        self.call(*again, "--overwrite")
        self.assertEqual(run.summary["steps"], 9)
        self.assertEqual(len(run.records("train")), 9)
        self.assertTrue((run.folder / "notes.txt").exists())
        self.call(GOSSIP, "train", "--config", run.folder / "config.toml", status=2)

    def test_a_trace_may_go_in_the_folder_that_the_run_makes(self):
        self.call(GOSSIP, "train", *QUADRATIC, "--out", "a/b", "--trace-parameters", "a/b/trace")
        self.assertEqual(len((self.scratch / "a/b/trace").read_text().splitlines()), 6)

    def test_without_out_each_run_gets_a_folder(self):
        for _ in range(2):
            self.call(GOSSIP, "train", *QUADRATIC, "--steps", 0)
        runs = [Run(folder) for folder in (self.scratch / "runs").iterdir()]
        self.assertEqual([run.summary["status"] for run in runs], ["done", "done"])

    def test_a_terminal_gets_a_bar_and_a_log_plain_lines(self):
        command = (GOSSIP, "train", *QUADRATIC, "--eval-every", 0, "--log-every", 10**6)
        for ranks in (None, 2):
            reader, writer = pty.openpty()
            process = self.start(
                *(*command, "--steps", 10**8),
                ranks=ranks,
                env={"TERM": "xterm"},
                stdout=writer,
                stderr=writer,
            )
            os.close(writer)
            seen = b""
            while b"left" not in seen:
                seen += os.read(reader, 4096)
            process.terminate()
            process.wait()
            os.close(reader)
            self.assertIn(b"\r[.....", seen)

            log = self.call(*command, "--steps", 100_000, ranks=ranks, text=False).stdout
            self.assertNotIn(b"\x1b", log)
            self.assertIn(b"test loss", log)

    def test_help_lists_the_catalogues(self):
        text = self.call(GOSSIP, "train", "--help").stdout
        for word in ("--no-overlap", "bipartite-linear", "topk:FRACTION", "metropolis", "logistic"):
            self.assertIn(word, text)
        for word in ("fashion-mnist", "dirichlet:A", "step:EPOCH"):
            self.assertIn(word, text)

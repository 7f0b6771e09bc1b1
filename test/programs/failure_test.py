"""Tests `gossip train` with failures that the simulator injects."""

import json

from harness import GOSSIP, QUADRATIC, ProgramTest, Run

CONTINUE = ("--on-failure", "continue")


class FailureTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.small = ("--data", self.write_data(), "--model", "mlp:8", "--batch-size", 2)

    def test_the_survivors_take_over_the_folder_and_the_unseen_samples(self):
        for partition in ("iid", "dirichlet:0.5"):
            flags = ("--workers", 5, "--epochs", 3, "--log-every", 1, "--partition", partition)
            run = self.train(*self.small, *flags, *CONTINUE, "--fail", "0@7", "--fail", "3@30")
            summary, records = run.summary, run.records("train")
            self.assertEqual(
                [(each["step"], each["workers"], each["ranks"]) for each in summary["failures"]],
                [(7, 4, [0]), (30, 3, [3])],
            )
            self.assertEqual((summary["status"], summary["workers"]), ("done", 3))
            self.assertIn("step 7: rank 0 failed", run.output.stderr)
            self.assertEqual([each["step"] for each in records], [*range(1, summary["steps"] + 1)])
            self.assertEqual([each["epoch"] for each in run.records("evaluation")], [1, 2, 3])
            # Of a failed worker, the records lack the failed step and the one still being gathered.
            seen = [sum(r["samples"] for r in records if e < r["epoch"] <= e + 1) for e in range(3)]
            self.assertEqual(seen, [203 - 4, 203 - 4, 203])
            self.assertEqual(summary["bits_sent"], records[-1]["bits_sent"])
            self.assertLess(summary["other_bits_sent"], summary["bits_sent"])

    def test_the_best_model_outlives_rank_0(self):
        flags = (*self.small, "--workers", 3, "--steps", 40, "--checkpoint-every", "never")
        flags += ("--eval-every", "20steps", "--lr-schedule", "step:0.6x1e-9", *CONTINUE)
        flags += ("--algorithm", "allreduce")
        undisturbed, run = self.train(*flags), self.train(*flags, "--fail", "0@30")
        self.assertEqual(run.summary["best_step"], 20)
        self.assertEqual(run.timeless()["best"], undisturbed.timeless()["best"])

    def test_the_path_by_which_an_excluded_rank_writes_leads_nowhere(self):
        run = self.train(*QUADRATIC, "--workers", 3, "--steps", 9, *CONTINUE, "--fail", "0@5")
        (old,) = run.folder.glob(".writer-*")
        with self.assertRaises(NotADirectoryError):
            (old / "checkpoints/9-step-9").mkdir(parents=True)
        self.call(GOSSIP, "train", "--out", run.folder, "--resume", "--steps", 12)
        self.assertEqual(list(run.folder.glob(".writer-*")), [])

    def test_without_a_failure_no_bit_changes(self):
        flags = (*self.small, "--workers", 4, "--compressor", "int4", "--epochs", 2)
        run = self.train(*flags, *CONTINUE)
        self.assertEqual(run.timeless(), self.train(*flags).timeless())
        self.assertEqual(run.summary["failures"], [])

    def test_a_seeded_rate_repeats(self):
        flags = (*self.small, "--workers", 16, "--steps", 70, *CONTINUE, "--fail-rate", 0.01)
        first, again, other = (self.train(*flags, "--seed", seed) for seed in (1, 1, 2))
        self.assertEqual(first.timeless(), again.timeless())
        self.assertEqual(first.summary["failures"], again.summary["failures"])
        self.assertNotEqual(first.summary["failures"], other.summary["failures"])
        # Half of the workers are expected to survive 70 steps.
        self.assertAlmostEqual(first.summary["workers"] + other.summary["workers"], 16, delta=7)

    def test_the_workers_of_a_resumed_run_fail_at_the_same_rate(self):
        flags = (*self.small, "--workers", 8, "--steps", 400, *CONTINUE, "--fail-rate", 0.05)
        run = self.train(*flags, "--min-workers", 5, status=4)
        for _ in range(3):
            self.call(GOSSIP, "train", "--out", run.folder, "--resume", status=4)
        self.assertGreaterEqual(sum(len(each["ranks"]) for each in run.summary["failures"]), 16)

    def test_a_graph_falls_back_with_a_warning_and_a_peer_schedule_goes_on(self):
        flags = ("--workers", 4, "--epochs", 3, "--topology", "bipartite-linear", *CONTINUE)
        run = self.train(*self.small, *flags, "--peers", "0:1,2:2", "--fail", "1@3")
        self.assertIn("fall back to topology 'exponential'", " ".join(run.summary["warnings"]))
        self.assertEqual(run.summary["failures"][0]["topology"], "exponential")
        self.assertEqual(run.summary["epochs"], 3)

    def test_below_the_minimum_the_survivors_save_and_exit_with_4(self):
        flags = (*QUADRATIC, "--workers", 4, "--steps", 30, "--checkpoint-every", "never")
        flags += (*CONTINUE, "--min-workers", 3, "--fail", "2@5,0@12")
        run = self.train(*flags, status=4)
        self.assert_one_error(run.output, "only 2 workers are left")
        self.assertEqual((run.summary["status"], run.summary["steps"]), ("lost", 12))
        self.call(GOSSIP, "train", "--out", run.folder, "--resume")
        self.assertEqual((run.summary["status"], run.summary["workers"]), ("done", 4))
        self.assertEqual([each["step"] for each in run.summary["failures"]], [5, 12])
        self.assertEqual([each["step"] for each in run.records("train")], [*range(1, 31)])

    def test_by_default_a_failure_ends_the_job(self):
        run = self.train(*QUADRATIC, "--workers", 3, "--steps", 9, "--fail", "1@4", status=4)
        self.assert_one_error(run.output, "--on-failure")
        self.assertEqual(run.summary["status"], "lost")

    def test_the_timeline_has_the_survivors(self):
        path = self.new_path()
        flags = ("--workers", 3, "--steps", 9, "--timeline", path, *CONTINUE, "--fail", "0@5")
        self.train(*QUADRATIC, *flags)
        events = json.loads(path.read_text())["traceEvents"]
        self.assertEqual({event["pid"] for event in events}, {1, 2})

    def test_a_sweep_over_failures(self):
        file = self.write_file(
            f'[base]\nmodel = "quadratic"\ndata = "{QUADRATIC[-1]}"\nworkers = 4\nsteps = 9\n'
            'on-failure = "continue"\n[grid]\nfail = ["none", "1@3", "1@3, 2@5"]\n'
        )
        folder = self.new_path()
        self.call(GOSSIP, "sweep", file, "--out", folder)
        left = [Run(path.parent).summary["workers"] for path in folder.glob("*/summary.json")]
        self.assertEqual(sorted(left), [2, 3, 4])

    def test_bad_settings_are_refused(self):
        for words, *flags in (
            ("RANK@STEP", "--fail", "3"),
            ("RANK@STEP", "--fail", "1@0"),
            ("the ranks are 0 to 3", "--fail", "4@10"),
            ("from 0 to 1", "--fail-rate", 2),
            ("did you mean 'continue'", "--on-failure", "continu"),
            ("min_workers is 5", "--min-workers", 5),
            ("below --timeout", *CONTINUE, "--timeout", 5),
            ("asynchronous", *CONTINUE, "--algorithm", "adpsgd", "--topology", "chain"),
            ("every worker in every step", *CONTINUE, "--trace-parameters", "trace"),
        ):
            self.assert_refused(words, *QUADRATIC, "--workers", 4, *flags)
        self.assert_refused("stop simulated workers", *QUADRATIC, "--fail", "1@3", ranks=2)

    def test_an_mpi_without_fault_tolerance_is_refused_at_the_start(self):
        self.assert_refused("scripts/build-ulfm", *QUADRATIC, *CONTINUE, ranks=2)
        launch = (GOSSIP, "launch", "-n", 2, "--", GOSSIP, "train", *QUADRATIC, *CONTINUE)
        self.assert_one_error(self.call(*launch, status=2), "scripts/build-ulfm")
        self.assertIn("ULFM          absent", self.call(GOSSIP, "doctor", env={}).stdout)

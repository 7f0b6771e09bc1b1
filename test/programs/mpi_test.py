import os
import signal
import time

from harness import BIN, GOSSIP, QUADRATIC, ProgramTest, Run, blobs, ranks_under

REPEATABLE = ("bits_sent", "train_loss", "test_loss", "test_accuracy", "consensus_distance")


class MpiTest(ProgramTest):
    def call_with_different_flags(self, first, second, status):
        """Runs two ranks with the first flags, and one with the second."""
        train = (GOSSIP, "train", "--out", "run")
        return self.call(*train, *first, ":", "-n", 1, *train, *second, ranks=2, status=status)

    def test_mpi_and_simulation_give_identical_bits(self):
        data = self.write_data()
        for ranks in (1, 2, 3, 4):
            for method in (
                ("--algorithm", "allreduce"),
                ("--algorithm", "sgp"),
                ("--compressor", "topk:0.1", "--peers", "0:2,2:1"),
            ):
                flags = ("--data", data, "--batch-size", 8, *method)
                real = self.train(*flags, ranks=ranks)
                simulated = self.train(*flags, "--workers", ranks)
                self.assertEqual(real.summary["transport"] == "simulated", ranks == 1)
                self.assertEqual(real.model, simulated.model)
                for key in REPEATABLE:
                    self.assertEqual(real.summary[key], simulated.summary[key], key)

    def test_ranks_of_one_host_read_in_place_unless_the_user_rules_it_out(self):
        def describe(**env):
            return self.call(BIN / "mpi_host", "own", ranks=2, env=env).stdout

        self.assertIn("in shared memory", describe())
        self.assertNotIn("in shared memory", describe(OMPI_MCA_btl="tcp,self"))

    def test_an_embedding_program_runs_alone_and_on_ranks(self):
        self.call(BIN / "minimal", env={})
        self.assertIn("bits", self.call(BIN / "minimal", ranks=4).stdout)

    def test_a_host_may_own_mpi_without_threads(self):
        output = self.call(BIN / "mpi_host", "own", ranks=3).stdout
        self.assertIn("only in step() and progress()", output)
        self.assertIn("MPI has been finalized", output)

    def test_a_hung_peer_is_named_and_kills_the_communicator(self):
        output = self.call(BIN / "mpi_host", "hang", ranks=2, status=4).stdout
        self.assertRegex(output, r"rank 0 waited 1 s for rank 1 on host \S+ in gossip round 3")
        self.assertIn("the communicator is dead", output)

    def test_a_rank_that_leaves_on_an_error_ends_the_job_long_before_the_timeout(self):
        self.finish(self.start(BIN / "mpi_host", "leave", ranks=2), status=7, timeout=120)

    def test_a_stopped_rank_ends_training_with_a_summary(self):
        run = Run(self.new_path())
        flags = (*QUADRATIC, "--steps", 10**9, "--eval-every", 0, "--timeout", 3)
        launcher = self.start(GOSSIP, "train", *flags, "--out", run.folder, ranks=2)
        metrics = run.folder / "metrics.jsonl"
        while launcher.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.05)
        os.kill(ranks_under(launcher.pid)[0], signal.SIGSTOP)
        self.assertIn("waited 3 s for rank", self.finish(launcher, status=4).stderr)
        self.assertEqual(run.summary["status"], "lost")

    def test_an_error_on_all_ranks_gives_one_message(self):
        self.assert_refused("unknown topology", "--topology", "mesh", ranks=3)
        self.assert_refused("unknown argument", "--fast", ranks=3)
        self.assert_refused("even number", "--topology", "bipartite-exponential", ranks=3)
        self.assert_refused("--link models", "--link", "1gbit", ranks=2)
        self.assert_refused("the launcher started 2", "--workers", 5, ranks=2)

    def test_an_error_on_one_rank_gives_one_message(self):
        data = ("--data", self.write_data())
        other = ("--data", self.write_data(blobs(train=204)))
        for words, second in (
            ("--lr is '0.5' here but '0.03' on rank 0", (*data, "--lr", 0.5)),
            ("unknown data set or folder", ("--data", "missing")),
            ("unknown argument", (*data, "--fast")),
            ("the data is '204 training", other),
        ):
            output = self.call_with_different_flags(data, second, status=2)
            self.assert_one_error(output, words)
            self.assert_one_error(output, "rank 2 on host")

    def test_a_write_that_fails_on_rank_0_in_mid_run_ends_the_job(self):
        run = self.train(*QUADRATIC, "--trace-parameters", "/dev/full", ranks=3, status=2)
        self.assert_one_error(run.output, "No space left")
        self.assertEqual(run.summary["status"], "failed")

    def test_ranks_that_came_up_as_separate_worlds_are_refused(self):
        # Open MPI 4 reads Slurm's own variables and aborts, so torchrun stands in for srun.
        torchrun = {"WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "test"}
        self.assert_refused("started 4 ranks, but MPI sees this one alone", env=torchrun)

import json
import os
import shlex
import shutil
import signal

from harness import BIN, GOSSIP, QUADRATIC, SLURM_MPI, ProgramTest, Run, ranks_under, wait_for

TRAIN = (GOSSIP, "train", *QUADRATIC)


class LaunchTest(ProgramTest):
    def launch(self, *words, status=0, env=None):
        return self.call(GOSSIP, "launch", *words, status=status, env=env or {})

    def start_launch(self, *words):
        return self.start(GOSSIP, "launch", *words, env={})

    def with_mocks(self, **scripts):
        """An environment in which these shell scripts stand for programs."""
        folder = self.new_path()
        folder.mkdir()
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        return {"PATH": f"{folder}:{os.environ['PATH']}"}

    def test_a_trainer_of_ones_own_is_restarted_and_told_so(self):
        run = Run(self.scratch)
        process = self.start_launch("-n", 3, "--", BIN / "resumable", "checkpoints")
        wait_for(run.checkpoints)
        os.kill(ranks_under(process.pid)[1], signal.SIGKILL)
        self.assertIn("1 after 1 restarts", self.finish(process).stdout)

    def test_a_hung_rank_is_named_and_replaced(self):
        run = Run(self.new_path())
        flags = ("--steps", 300, "--compute-time", "5ms", "--checkpoint-every", 20, "--timeout", 3)
        process = self.start_launch("-n", 2, "--", *TRAIN, *flags, "--out", run.folder)
        wait_for(run.checkpoints)
        os.kill(ranks_under(process.pid)[1], signal.SIGSTOP)
        self.assertIn("for rank 1 on host", self.finish(process).stderr)
        self.assertEqual((run.summary["status"], run.summary["restarts"]), ("done", 1))
        self.assertEqual([record["step"] for record in run.records("train")], [*range(1, 301)])

    def test_a_signal_becomes_a_checkpoint(self):
        process = self.start_launch("-n", 2, "--", *TRAIN, "--steps", 10**8, "--eval-every", 0)
        run = Run(wait_for(lambda: list(self.scratch.glob("runs/*/metrics.jsonl")))[0].parent)
        process.send_signal(signal.SIGINT)
        self.finish(process, 75)
        self.assertEqual(len(run.checkpoints()), 1)

    def test_only_a_loss_is_retried(self):
        for status, program, starts in (
            (2, (*TRAIN, "--compressor", "zip"), 0),
            (2, ("no-such-program",), 0),
            (2, (*TRAIN, "--data", "missing"), 1),
            (3, (*TRAIN, "--lr", 9, "--steps", 200), 1),
            (3, ("sh", "-c", "exit 3"), 1),
            (4, ("sh", "-c", "kill -9 $$"), 2),
        ):
            output = self.launch("-n", 2, "--max-restarts", 1, "--", *program, status=status)
            self.assertEqual(output.stderr.count("launch: mpirun"), starts, output.stderr)

    def test_hosts_that_do_not_answer_are_left_out(self):
        env = self.with_mocks(mpirun='case "$*" in *dead*) exit 1;; esac')
        hosts = self.write_file("one slots=3\ndead slots=3\ntwo slots=2\n")
        flags = ("--hostfile", hosts, "--dry-run", "--min-workers")
        words = shlex.split(self.launch(*flags, 2, "--", "echo", "it's a b", env=env).stdout)
        self.assertEqual(
            words[:3] + words[-4:],
            ["mpirun", "-n", "5", "--host", "one:3,two:2", "echo", "it's a b"],
        )
        output = self.launch(*flags, 2, "--", *TRAIN, "--topology", "hypercube", env=env)
        self.assertIn("mpirun -n 4 ", output.stdout)
        self.assert_one_error(self.launch(*flags, 6, "--", "true", env=env, status=4), "5 slots")

    def test_nodes_that_slurm_has_lost_are_left_out(self):
        env = self.with_mocks(
            srun="echo pmi2 pmix_v4",
            squeue="echo 'n[1-4]'",
            sinfo="printf 'n1 alloc\\nn1 alloc\\nn2 down*\\nn3 alloc*\\nn4 drng\\n'",
        )
        env |= {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "4", "SLURM_NTASKS": "8"}
        words = self.launch("--min-workers", 1, "--dry-run", "--", "true", env=env).stdout.split()
        self.assertLessEqual(
            {"srun", "--ntasks=4", f"--mpi={SLURM_MPI}", "--nodelist=n1,n4"}, set(words)
        )

    def test_the_doctor_reports_every_rank(self):
        facts = json.loads(self.call(GOSSIP, "doctor", "--json", ranks=3).stdout)
        self.assertEqual(facts["thread_level"], "MPI_THREAD_MULTIPLE")
        self.assertEqual([rank["rank"] for rank in facts["ranks"]], [0, 1, 2])
        self.assertTrue(all(rank["bits_per_second"] > 1e6 for rank in facts["ranks"]))
        core = min(os.sched_getaffinity(0))
        crowded = self.call(shutil.which("taskset"), "-c", core, GOSSIP, "doctor", ranks=2).stdout
        self.assertIn("more ranks than cores", crowded)
        self.assertIn("under mpirun or srun", self.call(GOSSIP, "doctor", env={}).stdout)

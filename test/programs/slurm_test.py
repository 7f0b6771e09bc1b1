import os
import pty
import shlex
import signal

import slurm
from harness import BIN, GOSSIP, QUADRATIC, ROOT, Run, wait_for

EXAMPLES = ROOT / "examples/slurm"


class BatchTest(slurm.SlurmTest):
    def submit(self, script, *words):
        return self.slurm(
            "sbatch", "--parsable", "--nodes=1", "--ntasks=4", EXAMPLES / script, *words
        )

    def wait_for_progress(self, run):
        def newest():
            return run.checkpoints()[-1:]

        before = newest()
        wait_for(lambda: newest() > before)

    def test_a_job_requeues_itself_once_for_each_signal(self):
        run = Run(self.new_path())
        flags = (*QUADRATIC, "--steps", 1000, "--compressor", "topk:0.5", "--checkpoint-every", 30)
        job = self.submit("train.sbatch", run.folder, *flags, "--compute-time", "10ms")
        for _ in range(3):
            self.wait_for_progress(run)
            self.slurm("scancel", "--signal=USR1", job)
            self.start_again(job)
        self.wait_for_completion(job)
        self.assertIn("Restarts=3", self.slurm("scontrol", "show", "job", job))
        self.assertEqual(len(run.summary["resumes"]), 3)
        self.assertEqual(run.timeless(), self.train(*flags, "--workers", 4).timeless())

    def test_a_cancelled_job_stays_cancelled(self):
        run = Run(self.new_path())
        flags = (*QUADRATIC, "--steps", 10**8, "--eval-every", 0, "--checkpoint-every", "200ms")
        job = self.submit("train.sbatch", run.folder, *flags)
        self.wait_for_progress(run)
        self.slurm("scancel", job)
        wait_for(lambda: self.state_of(job) not in ("RUNNING", "COMPLETING"))
        self.assertEqual(self.state_of(job), "CANCELLED")

    def test_launch_starts_a_lost_step_again(self):
        run = Run(self.new_path())
        flags = (*QUADRATIC, "--steps", 300, "--compute-time", "10ms", "--checkpoint-every", 30)
        job = self.submit("elastic.sbatch", run.folder, *flags)
        self.wait_for_progress(run)
        steps = [line.split() for line in self.slurm("scontrol", "listpids", job).splitlines()]
        os.kill(next(int(words[0]) for words in steps if words[2:4] == ["0", "2"]), signal.SIGKILL)
        self.wait_for_completion(job)
        self.assertEqual((run.summary["restarts"], run.summary["steps"]), (1, 300))

    def test_the_warning_reaches_ranks_that_mpirun_has_started(self):
        run = Run(self.new_path())
        train = (GOSSIP, "train", *QUADRATIC, "--steps", 400, "--compute-time", "10ms")
        train += ("--checkpoint-every", 30, "--resume", "--requeue", "--out", run.folder)
        line = shlex.join(map(str, (GOSSIP, "launch", "--launcher", "mpirun", "--", *train)))
        script = self.write_file(f"#!/bin/sh\n{line}\n")
        job = self.slurm("sbatch", "--parsable", "--ntasks=2", script)
        self.wait_for_progress(run)
        self.slurm("scancel", "--signal=USR1", job)  # Like --signal, it goes to the steps only.
        self.start_again(job)
        self.wait_for_completion(job)
        self.assertEqual((run.summary["steps"], len(run.summary["resumes"])), (400, 1))

    def test_commands_in_the_shell_of_a_step_do_not_wait_for_its_other_tasks(self):
        train = shlex.join(map(str, (GOSSIP, "train", *QUADRATIC)))
        script = self.write_file(
            '[ "$SLURM_PROCID" = 0 ] || exit 0\n'
            "set -m\n"  # An interactive shell has this job control.
            "exec >output.txt\n"
            f"{train} --workers 3 --out simulated\n"
            f"{shlex.quote(str(BIN / 'minimal'))} 2>embedded.txt\n"
            f"gossip launch -n 2 -- {train} --out launched\n"
        )
        terminal, tty = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, tty)
        srun = f'exec srun -n 4 --pty bash "$0" <>{os.ttyname(tty)} >&0'
        self.finish(self.start("sh", "-c", srun, script, env=self.cluster), timeout=120)
        simulated, launched = (Run(self.scratch / name) for name in ("simulated", "launched"))
        self.assertEqual((simulated.summary["workers"], launched.summary["workers"]), (3, 2))
        self.assertIn("'srun --pty' shell", (self.scratch / "embedded.txt").read_text())

    def test_the_doctor_runs_as_a_job(self):
        job = self.submit("doctor.sbatch")
        self.wait_for_completion(job)
        self.assertIn("launcher      srun", (self.scratch / f"slurm-{job}.out").read_text())

    def test_separate_worlds_are_caught(self):
        command = ("srun", "--mpi=none", "-n", 2, GOSSIP, "doctor")
        self.assert_one_error(self.call(*command, env=self.cluster, status=2), "--mpi=pmix")

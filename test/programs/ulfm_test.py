"""Kills and freezes real ranks of Open MPI 5, which communicate over TCP."""

import contextlib
import json
import os
import random
import shlex
import signal
import time
import unittest

import slurm
from harness import (
    BIN,
    FULL,
    QUADRATIC,
    ROOT,
    ProgramTest,
    Run,
    can_make_namespaces,
    full_only,
    ranks_under,
    wait_for,
)
from mocks import with_mocks
from ulfm import GOSSIP_ULFM, LAUNCH, ON_OPEN_MPI_5, OVER_TCP, ULFM_BIN, is_running, needs_ulfm

TIMEOUT = 3
STEPS = 240
# Evaluations and checkpoints take about half of such a run, so many failures fall into them.
TRAINING = ("--model", "mlp:256", "--steps", STEPS, "--log-every", 5)
TRAINING += ("--eval-every", "60steps", "--checkpoint-every", 20)
SLOW_TRAINING = (*QUADRATIC, "--steps", 600, "--compute-time", "5ms", "--checkpoint-every", 20)
METHODS = (
    "--algorithm sgp",
    "--algorithm allreduce",
    "--algorithm dpsgd --topology hypercube",
    "--compressor int4",
    "--compressor int4 --local-steps 10 --outer-optimizer nesterov:fragments=2:delay=2",
    "--algorithm allreduce --local-steps 10 --outer-optimizer nesterov:delay=6",
)


def wait_for_recovery(run, failures):
    """Each recovery ends by renaming the link in the run's folder, and leaves the old name."""
    wait_for(lambda: len(list(run.folder.glob(".writer-*"))) > failures)


@needs_ulfm
class UlfmTest(ProgramTest):
    def start_training(self, *flags, launch=LAUNCH, ranks=4):
        """Returns the run, once its start-up has ended, with its process and those of its ranks."""
        run, log = Run(self.new_path()), self.new_path()
        train = (GOSSIP_ULFM, "train", *flags, "--out", run.folder)
        with log.open("w") as stdout:
            command = (*launch, "-n", ranks, "--failure-timeout", TIMEOUT, "--", *train)
            run.process = self.start(*command, env=OVER_TCP, stdout=stdout)
        wait_for(lambda: "steps into" in log.read_text() or run.process.poll() is not None)
        run.ranks = ranks_under(run.process.pid)
        return run

    def finish_training(self, run, status=0):
        output = self.finish(run.process, status, timeout=120)
        wait_for(lambda: not any(map(is_running, run.ranks.values())), seconds=2)
        return output

    def assert_survives(self, number, seed):
        draw = random.Random(seed)
        victim, method = seed % 4, METHODS[seed // 2 % len(METHODS)]
        run = self.start_training(*TRAINING, *method.split())
        records = draw.randint(0, STEPS // 5) if FULL else 10
        wait_for(lambda: run.steps_logged() >= records)
        time.sleep(draw.uniform(0, 0.05))
        with contextlib.suppress(ProcessLookupError):  # The job may have ended.
            os.kill(run.ranks[victim], number)
        self.finish_training(run)

        summary = run.summary
        print(f"seed {seed}, {method}: {summary['failures']}, {summary['test_accuracy']}")
        self.assertEqual((summary["status"], summary["steps"]), ("done", STEPS))
        self.assertGreater(summary["test_accuracy"], 0.78)
        self.assertEqual([each["step"] for each in run.records("train")], [*range(5, STEPS + 1, 5)])
        self.assertEqual([each["step"] for each in run.records("evaluation")], [60, 120, 180, 240])
        if summary["failures"] or records < STEPS // 5 - 5:
            (failure,) = summary["failures"]
            self.assertEqual((failure["workers"], failure["ranks"]), (3, [victim]))

    def test_a_job_survives_a_kill(self):
        for seed in range(50 if FULL else 1):
            with self.subTest(seed=seed):
                self.assert_survives(signal.SIGKILL, seed)

    def test_a_job_survives_a_freeze(self):
        for seed in range(100, 110 if FULL else 101):
            with self.subTest(seed=seed):
                self.assert_survives(signal.SIGSTOP, seed)

    def test_a_frozen_rank_0_that_wakes_up_leaves_without_harm(self):
        run = self.start_training(*QUADRATIC, "--steps", 900, "--compute-time", "5ms")
        wait_for(run.steps_logged)
        os.kill(run.ranks[0], signal.SIGSTOP)
        wait_for_recovery(run, 1)
        os.kill(run.ranks[0], signal.SIGCONT)
        # If the rank was frozen inside an MPI call, Open MPI may be the first to end it.
        self.assertRegex(self.finish_training(run).stderr, "rank 0 was frozen|been reported dead")
        self.assertEqual((run.summary["status"], run.summary["workers"]), ("done", 3))
        self.assertEqual([record["step"] for record in run.records("train")], [*range(1, 901)])

    def test_rank_0_may_wake_up_just_before_it_is_excluded(self):
        run = self.start_training(*SLOW_TRAINING)
        os.kill(run.ranks[0], signal.SIGSTOP)
        time.sleep(0.8 * TIMEOUT)
        os.kill(run.ranks[0], signal.SIGCONT)
        self.finish_training(run)
        self.assertEqual((run.summary["status"], run.summary["workers"]), ("done", 3))

    def test_below_the_minimum_the_job_saves_and_is_restarted_with_all_workers(self):
        launch = (GOSSIP_ULFM, "launch", "--on-failure", "continue", "--min-workers", 3)
        run = self.start_training(*SLOW_TRAINING, launch=launch)
        wait_for(run.checkpoints)
        os.kill(run.ranks[0], signal.SIGKILL)
        wait_for_recovery(run, 1)
        os.kill(run.ranks[2], signal.SIGKILL)
        self.assertIn("only 2 workers are left", self.finish_training(run).stderr)
        summary = run.summary
        self.assertEqual((summary["restarts"], summary["workers"], summary["steps"]), (1, 4, 600))
        self.assertEqual(summary["resumes"][0]["step"], summary["failures"][-1]["step"])

    def test_a_signal_stops_the_survivors_with_a_checkpoint(self):
        run = self.start_training(*QUADRATIC, "--steps", 10**8, "--eval-every", 0, ranks=3)
        os.kill(run.ranks[1], signal.SIGKILL)
        wait_for_recovery(run, 1)
        run.process.send_signal(signal.SIGINT)
        self.finish_training(run, 75)
        self.assertEqual((run.summary["workers"], len(run.checkpoints())), (2, 1))

    def test_a_job_whose_ranks_were_all_killed_has_not_succeeded(self):
        self.call(*LAUNCH, "-n", 2, "--", "sh", "-c", "kill -9 $$", env={}, status=4)
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_without_a_failure_no_bit_changes(self):
        flags = (*QUADRATIC, "--steps", 30, "--compressor", "int4")
        run = self.start_training(*flags)
        self.finish(run.process)
        self.assertEqual(run.timeless(), self.train(*flags, "--workers", 4).timeless())

    def test_a_rank_that_only_computes_for_long_stays(self):
        slow = ("--compute-time", "10ms", "--stragglers", f"1:factor={150 * TIMEOUT}")
        run = self.start_training(*QUADRATIC, "--steps", 1, *slow)
        self.finish_training(run)
        self.assertGreater(run.summary["seconds"], 1.4 * TIMEOUT)
        self.assertEqual(run.summary["failures"], [])

    @full_only
    @unittest.skipUnless(can_make_namespaces(), "making network namespaces needs root")
    def test_a_saturated_link_excludes_nobody(self):
        # One message of this model takes 10 s at 10 Mbit/s.
        flags = ("--model", "mlp:4096", "--steps", 2, "--checkpoint-every", "never")
        flags += ("--on-failure", "continue", "--failure-timeout", TIMEOUT)
        env = {"MPIRUN": f"{ULFM_BIN / 'mpirun'} --with-ft ulfm"}
        for algorithm in ("sgp", "allreduce"):
            run = Run(self.new_path())
            train = (GOSSIP_ULFM, "train", *flags, "--algorithm", algorithm, "--out", run.folder)
            self.call(ROOT / "scripts/slow-net", 3, "10mbit", *train, env=env)
            self.assertGreater(run.summary["seconds"], 3 * TIMEOUT)
            self.assertEqual((run.summary["failures"], run.summary["hardware"]["hosts"]), ([], 3))

    def test_the_cpp_example_reshards(self):
        run = Run(self.scratch)
        program = (BIN / "fault_tolerant", "checkpoints")
        process = self.start(*LAUNCH, "-n", 4, "--", *program, env=ON_OPEN_MPI_5)
        wait_for(run.checkpoints)
        os.kill(ranks_under(process.pid)[0], signal.SIGKILL)
        self.assertIn("5.5 on 3 workers", self.finish(process, timeout=120).stdout)

    def test_fault_tolerance_must_be_turned_on_and_the_doctor_says_so(self):
        mpirun = (ULFM_BIN / "mpirun", "-n", 2)
        train = (GOSSIP_ULFM, "train", *QUADRATIC, "--on-failure", "continue")
        self.assert_one_error(self.call(*mpirun, *train, env={}, status=2), "--with-ft ulfm")
        for flags, state in (((), "off"), (("--with-ft", "ulfm"), "on")):
            output = self.call(*mpirun, *flags, GOSSIP_ULFM, "doctor", "--json", env={})
            self.assertEqual(json.loads(output.stdout)["fault_tolerance"], state)

    def test_in_a_slurm_job_mpirun_gets_the_nodes_that_are_left(self):
        job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "3", "SLURM_NTASKS": "6"}
        mocks = with_mocks(
            self.scratch,
            squeue="echo 'node[1-3]'",
            sinfo="printf 'node1 allocated\\nnode2 down\\nnode3 allocated\\n'",
        )
        command = (*LAUNCH, "--min-workers", 2, "--dry-run", "--", "true")
        line = self.call(*command, env={**job, **mocks}).stdout
        self.assertIn("mpirun -n 4 ", line)
        self.assertIn("--host node1:2,node3:2 --with-ft ulfm", line)
        output = self.call(*LAUNCH, "--launcher", "srun", "-n", 2, "--", "true", status=2)
        self.assert_one_error(output, "does not work under srun")


@needs_ulfm
class UlfmInSlurmTest(slurm.SlurmTest):
    def test_a_batch_job_continues_and_grows_again_when_it_is_requeued(self):
        run = Run(self.new_path())
        train = (GOSSIP_ULFM, "train", *SLOW_TRAINING, "--on-failure", "continue")
        train += ("--failure-timeout", TIMEOUT, "--resume", "--requeue")
        line = shlex.join(map(str, (GOSSIP_ULFM, "launch", "--", *train, "--out", run.folder)))
        script = self.write_file(f"#!/bin/sh\nexec {line}\n")
        job = self.slurm("sbatch", "--parsable", "--ntasks=4", script)
        wait_for(run.checkpoints)
        lines = self.slurm("scontrol", "listpids", job).splitlines()[1:]
        ranks = {}
        for line in lines:
            ranks.update(ranks_under(int(line.split()[0])))
        os.kill(ranks[0], signal.SIGKILL)
        wait_for_recovery(run, 1)
        logged = run.steps_logged()
        wait_for(lambda: run.steps_logged() > logged + 10)  # Failures in one step share a record.
        os.kill(ranks[2], signal.SIGSTOP)
        wait_for_recovery(run, 2)
        self.slurm("scancel", "--signal=USR1", job)  # This is the warning of the time limit.
        self.start_again(job)
        self.assertFalse(any(map(is_running, ranks.values())))
        self.wait_for_completion(job)
        self.assertEqual([each["workers"] for each in run.summary["failures"]], [3, 2])
        self.assertEqual((run.summary["restarts"], len(run.summary["resumes"])), (0, 1))

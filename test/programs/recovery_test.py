"""Tests the accuracy that a run on real data reaches after it has lost workers."""

import os
import signal

from harness import FULL, GOSSIP, ProgramTest, Run, ranks_under, wait_for

FLAGS = ("--model", "mlp:64", "--epochs", 2, "--compressor", "topk:0.1", "--checkpoint-every", 100)


class RecoveryTest(ProgramTest):
    def test_the_job_finishes_on_the_slots_that_are_left(self):
        undisturbed = self.train(*FLAGS, "--workers", 4)
        for slots in (3, 4) if FULL else (3,):
            run = Run(self.new_path())
            hosts = self.write_file("localhost slots=4\n")
            process = self.start(
                *(GOSSIP, "launch", "--hostfile", hosts, "--min-workers", 2, "--"),
                *(GOSSIP, "train", *FLAGS, "--out", run.folder),
                env={},
            )
            wait_for(lambda run=run: len(run.checkpoints()) == 2)
            hosts.write_text(f"localhost slots={slots}\n")
            os.kill(ranks_under(process.pid)[3], signal.SIGKILL)
            self.finish(process)
            accuracies = [each.summary["test_accuracy"] for each in (run, undisturbed)]
            print(f"on {slots} slots, and undisturbed:", *accuracies)
            self.assertEqual((run.summary["workers"], run.summary["restarts"]), (slots, 1))
            self.assertAlmostEqual(*accuracies, delta=0.01)
            if slots == 4:
                self.assertEqual(run.timeless(), undisturbed.timeless())

    def test_losing_two_of_eight_workers_costs_under_half_a_point(self):
        methods = ("--algorithm sgp", "--algorithm allreduce", "--compressor int4")
        for method in methods[: None if FULL else 1]:
            flags = ("--workers", 8, *method.split(), "--on-failure", "continue")
            runs = self.train(*flags), self.train(*flags, "--fail", "0@300", "--fail", "5@700")
            undisturbed, disturbed = (run.summary["test_accuracy"] for run in runs)
            print(f"{method}: {disturbed} beside {undisturbed}")
            self.assertAlmostEqual(disturbed, undisturbed, delta=0.005)

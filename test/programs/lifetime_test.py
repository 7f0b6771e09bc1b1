"""Tests how processes start, fork, stall and exit, in the program and in a custom trainer."""

import shutil
import subprocess

from harness import BIN, GOSSIP, QUADRATIC, ProgramTest, Run, wait_for

HOST = BIN / "lifetime_host"
ENDLESS = (*QUADRATIC, "--steps", 10**9, "--eval-every", 0, "--compute-time", "1ms")
# This wrapper runs its arguments, but in a job's first attempt it first suspends rank 1.
STOP_RANK_1 = (
    "sh",
    "-c",
    '[ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}${GOSSIP_RESTART_COUNT:-0}" = 10 ] && kill -STOP $$\n'
    'exec "$@"',
    "sh",
)


class LifetimeTest(ProgramTest):
    def failure_of(self, *command, ranks):
        """Returns the stderr of a job that must fail. The exact status depends on the launcher."""
        process = self.start(*command, ranks=ranks)
        stderr = process.communicate(timeout=120)[1]
        self.assertNotEqual(process.returncode, 0, stderr)
        return stderr

    def test_rank_0_may_work_for_longer_than_the_timeout_after_the_others_have_returned(self):
        for algorithm in ("sgp", "adpsgd"):
            output = self.call(HOST, "export", algorithm, ranks=4).stdout
            self.assertIn("exported", output)
            self.assertEqual(output.count("finalizing"), 4)

    def test_a_rank_that_freezes_after_its_last_step_still_ends_the_job(self):
        for scenario in ("freeze-at-end", "freeze-in-exit"):
            output = self.finish(self.start(HOST, scenario, "sgp", ranks=2), status=4, timeout=120)
            # The abort wakes the frozen rank, and mpirun may crash if that one then finalizes MPI.
            self.assertNotIn("finalizing", output.stdout)

    def test_training_continues_after_forked_children_exit(self):
        for algorithm in ("sgp", "adpsgd"):
            output = self.finish(self.start(HOST, "fork", algorithm, ranks=2), timeout=120)
            self.assertEqual(output.stdout.count("trained"), 2)

    def test_a_timeout_names_its_cause_and_not_a_rank_that_waits_too(self):
        cause = r"rank 0 waited 2 s for rank [13] .*; the cause is rank 2 on host \S+, which "
        for scenario, algorithm, message in (
            ("freeze", "sgp", cause + "does not answer"),
            ("freeze", "adpsgd", r"rank 2( on host \S+, which)? does not answer"),
            ("hang", "sgp", cause + "is running"),
            ("finish", "sgp", cause + "has finished early"),
            ("deadlock", "sgp", "waiting for each other"),
        ):
            self.assertRegex(self.failure_of(HOST, scenario, algorithm, ranks=4), message)

    def test_a_rank_that_never_starts_mpi_is_a_timeout(self):
        stderr = self.failure_of(*STOP_RANK_1, HOST, "start", "sgp", ranks=2)
        self.assertIn("MPI did not start within 1 s", stderr)
        train = (*STOP_RANK_1, GOSSIP, "train", *QUADRATIC, "--timeout", 5, "--out", "run")
        output = self.call(GOSSIP, "launch", "-n", 2, "--", *train, env={})
        self.assertIn("MPI did not start within 5 s", output.stderr)
        self.assertEqual(Run(self.scratch / "run").summary["restarts"], 1)

    def test_a_launcher_that_gives_only_the_rank_gives_one_run(self):
        hidden = ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "MPI_LOCALNRANKS")
        env = ("env", *(f"--unset={name}" for name in hidden))
        self.call(*env, GOSSIP, "train", *QUADRATIC, ranks=3)
        (folder,) = self.scratch.glob("runs/*")
        self.assertEqual(Run(folder).summary["workers"], 3)

    def test_a_rank_of_a_launcher_that_mpi_does_not_know_is_refused(self):
        self.assert_refused("MPI sees this one alone", *QUADRATIC, env={"PALS_RANKID": "2"})

    def test_a_process_that_started_mpi_by_itself_has_no_launcher(self):
        self.assertRegex(self.call(GOSSIP, "doctor", env={}).stdout, "launcher +none")

    def test_only_commands_that_run_workers_start_mpi(self):
        run = self.train(*QUADRATIC)
        task = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
        for words in (
            (GOSSIP, "--help"),
            (GOSSIP, "--version"),
            (GOSSIP, "train", "--help"),
            (GOSSIP, "graph"),
            (GOSSIP, "report", run.folder, "--python", "none"),
            (BIN / "gossip-bench", "--help"),
        ):
            alone = self.call(*words).stdout
            self.assertEqual(self.call(*words, env=task).stdout, alone)
            self.assertEqual(self.call(*words, env=task | {"SLURM_PROCID": "1"}).stdout, "")
        self.assert_one_error(self.call(GOSSIP, "trian", env=task, status=2), "unknown command")
        output = self.call(GOSSIP, "launch", "-n", 2, "--", "true", ranks=2, status=2)
        self.assert_one_error(output, "run it without them")

    def test_a_single_task_resumes_with_the_simulated_workers_of_its_file(self):
        flags = ("--config", self.write_file("workers = 4\n"), *QUADRATIC, "--resume")
        run = self.train(*flags, "--steps", 5)
        task = {"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0"}
        self.call(GOSSIP, "train", *flags, "--steps", 9, "--out", run.folder, env=task)
        self.assertEqual((run.summary["workers"], run.summary["steps"]), (4, 9))


class FolderTest(ProgramTest):
    def start_run(self, ranks=None):
        run = Run(self.new_path())
        process = self.start(GOSSIP, "train", *ENDLESS, "--out", run.folder, ranks=ranks)
        wait_for(run.steps_logged)
        return run, process

    def test_a_run_whose_folder_is_deleted_ends(self):
        for ranks in (None, 2):
            run, process = self.start_run(ranks)
            shutil.rmtree(run.folder)
            self.assert_one_error(self.finish(process, 2), "was deleted")
            self.assertFalse(run.folder.exists())

    def test_a_run_does_not_write_into_the_folder_that_has_replaced_its_own(self):
        other = self.train(*QUADRATIC)
        run, process = self.start_run()
        run.folder.rename(self.new_path())
        other.folder.rename(run.folder)
        files = run.files()
        self.assert_one_error(self.finish(process, 2), "taken by another job")
        self.assertEqual(run.files(), files)

    def test_a_deleted_configuration_is_written_again(self):
        run, process = self.start_run()
        config = run.folder / "config.toml"
        text = config.read_text()
        config.unlink()
        process.terminate()
        self.assertIn("written again", self.finish(process, 75).stderr)
        self.assertEqual(config.read_text(), text)

    def test_a_file_that_cannot_be_examined_does_not_count_as_absent(self):
        run = self.train(*QUADRATIC)
        files = run.files()
        config = run.folder / "config.toml"
        config.unlink()
        config.symlink_to(config.name)  # Like ESTALE, ELOOP says nothing about the file.
        output = self.call(GOSSIP, "train", "--resume", "--out", run.folder, status=2)
        self.assert_one_error(output, "cannot examine")
        del files[config]
        self.assertEqual(run.files(), files)

    def test_a_requeued_job_takes_the_lock_only_from_its_own_earlier_attempt(self):
        run = Run(self.new_path())
        command = (GOSSIP, "train", *ENDLESS, "--resume", "--out", run.folder)
        first = self.start(*command, env={"SLURM_JOB_ID": "7"}, stdout=subprocess.DEVNULL)
        wait_for(run.steps_logged)
        stranger = {"SLURM_JOB_ID": "8", "SLURM_RESTART_COUNT": "1"}
        self.assert_one_error(self.call(*command, env=stranger, status=2), "another job is running")
        self.call(*command, "--steps", 5, env=stranger | {"SLURM_JOB_ID": "7"})
        self.assert_one_error(self.finish(first, 2), "taken by another job")
        self.assertEqual(run.summary["status"], "done")

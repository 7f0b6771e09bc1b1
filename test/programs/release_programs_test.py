"""Programs written against 0.1 build and run unchanged. The Python ones are in python_test."""

import os
import shutil

import package
import slurm
from harness import QUADRATIC, RELEASE_0_1, ROOT, Run, full_only, needs_torch

PROGRAMS = RELEASE_0_1 / "programs"


class ProgramsTest(package.ExamplesTest):
    examples = PROGRAMS / "examples"

    def assert_interface_works(self, project, *flags):
        folder = self.build(PROGRAMS / project, f"-Dgossip_ROOT={self.prefix}", *flags)
        self.assertIn("all is as in 0.1", self.call(folder / "interface", ranks=3).stdout)

    def test_the_public_headers(self):
        self.assert_interface_works("interface")

    @full_only
    @needs_torch
    def test_the_libtorch_header(self):
        self.assert_interface_works("torch-interface", f"-DTorch_ROOT={ROOT / '.torch'}")

    def test_the_commands_and_flags(self):
        plugin = self.example("plugin") / "plugin.so"
        shutil.copytree(RELEASE_0_1 / "stored", self.scratch, dirs_exist_ok=True)
        path = f"{self.prefix / 'bin'}:{os.environ['PATH']}"
        self.call("bash", PROGRAMS / "commands.sh", plugin, env={"PATH": path})

    @needs_torch
    def test_the_sweep_files(self):
        files = list(self.examples.glob("sweeps/*.toml"))
        self.assertEqual(len(files), 7)
        for file in files:
            launcher = "slurm" if "[slurm]" in file.read_text() else "simulate"
            command = (self.prefix / "bin/gossip", "sweep", file, "--launcher", launcher)
            self.assertIn("pending; 0 skipped", self.call(*command, "--dry-run").stdout, file)


@full_only
class JobScriptsTest(slurm.SlurmTest):
    def complete(self, script, *words):
        command = ("sbatch", "--parsable", "--nodes=1", "--ntasks=4")
        self.wait_for_completion(self.slurm(*command, PROGRAMS / "examples/slurm" / script, *words))

    def test_each_completes(self):
        self.complete("doctor.sbatch")
        for script in ("train.sbatch", "elastic.sbatch"):
            run = Run(self.new_path())
            self.complete(script, run.folder, *QUADRATIC, "--steps", 5)
            self.assertEqual((run.summary["status"], run.summary["workers"]), ("done", 4))

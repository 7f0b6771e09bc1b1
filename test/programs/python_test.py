"""Installs the Python package into new environments with pip, and tests it under mpirun."""

import csv
import difflib
import json
import os
import re
import shutil
import signal
import sys

import numpy as np
from harness import (
    CHECK_GLOO_EXIT,
    FULL,
    GOSSIP,
    QUADRATIC,
    RELEASE_0_1,
    ROOT,
    TORCH_PYTHON,
    TRAJECTORIES,
    ProgramTest,
    Run,
    full_only,
    git_url_of_checkout,
    ranks_under,
    wait_for,
)
from ulfm import LAUNCH, ON_OPEN_MPI_5, needs_ulfm
from wheels import FRAMEWORKS_PYTHON, SUITES, count_suites_run, make_environment, pip, torchrun


class PythonTest(ProgramTest):
    @classmethod
    def setUpClass(cls):
        folder = cls.make_class_folder()
        base = TORCH_PYTHON if TORCH_PYTHON.exists() else sys.executable
        cls.clean = make_environment(base, folder / "clean")
        cls.with_torch = make_environment(base, folder / "torch", "--system-site-packages")
        pip(cls.clean, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        (wheel,) = folder.glob("*.whl")
        for python in (cls.clean, cls.with_torch):
            pip(python, "install", wheel)

    def suite(self, python, name, *arguments, ranks=2, env=None):
        output = self.call(
            python, "-B", SUITES / name, self.scratch, *arguments, ranks=ranks, env=env
        )
        self.assertEqual(count_suites_run(output), ranks, output.stderr)

    def require_torch(self):
        if not TORCH_PYTHON.exists():
            self.skipTest("there is no .torch/")

    def test_numpy(self):
        self.suite(self.clean, "numpy_suite.py")

    def test_the_simulator_and_methods_written_in_python(self):
        output = self.call(self.clean, "-B", SUITES / "simulate_suite.py", self.scratch)
        self.assertEqual(count_suites_run(output), 1, output.stderr)
        print(output.stdout)

    def test_networkx_graphs(self):
        self.require_torch()  # PyTorch's environment has NetworkX.
        output = self.call(self.with_torch, "-B", SUITES / "networkx_suite.py")
        self.assertEqual(count_suites_run(output), 1, output.stderr)

    def test_the_page_on_own_methods_runs_and_its_runs_make_a_report(self):
        self.require_torch()
        page = (ROOT / "docs/python-research.md").read_text()
        self.call(self.with_torch, "-c", "\n".join(re.findall(r"(?s)```python\n(.*?)```", page)))
        self.call(GOSSIP, "report", "runs", "--python", sys.executable)
        report = self.scratch / "runs/report"
        rows = list(csv.DictReader((report / "results.csv").read_text().splitlines()))
        # 8 workers send 200 rounds of a header and 100 halves, to 1 peer or to 2.
        self.assertEqual(
            {(row["topology"], row["status"], int(row["bits_sent"])) for row in rows},
            {("hypercube", "done", 8 * 200 * 1664), ("ring", "done", 2 * 8 * 200 * 1664)},
        )
        self.assertTrue((report / "consensus-distance.png").exists())

    @full_only
    def test_the_power_gossip_example(self):
        output = self.call(self.clean, "-B", ROOT / "examples/python/power_gossip.py")
        self.assertRegex(output.stdout, r"test loss 0\.4\d\d, with 4\.12 Mbit")

    def test_forked_children_and_a_slow_export_do_not_end_the_job(self):
        process = self.start(self.clean, "-B", SUITES / "exit_and_fork.py", ranks=2)
        self.assertIn("exported", self.finish(process, timeout=120).stdout)

    def test_torch(self):
        self.require_torch()
        self.suite(self.with_torch, "torch_suite.py")

    def test_two_checks_of_gpu_check_run_on_cpu_tensors(self):
        self.require_torch()
        for name, results in (("grad_scaler.py", "passed"), ("side_streams.py", "rehearsed")):
            command = (self.with_torch, "-B", ROOT / "test/gpu" / name, "--device", "cpu")
            self.assertIn(results, self.call(*command, ranks=2).stdout)

    def test_the_life_cycle_of_a_pytorch_model(self):
        self.require_torch()
        self.suite(self.with_torch, "torch_life_cycle.py", 4 if FULL else 1, ranks=4)

    def test_an_exception_on_one_rank_starts_no_collective_under_adpsgd(self):
        script = (self.clean, "-B", SUITES / "leave_early.py")
        self.assertIn("caught", self.call(*script, "caught", ranks=2).stdout)
        process = self.start(*script, "exits", ranks=2)
        process.communicate(timeout=120)  # A collective would wait for the timeout of 300 s.
        self.assertNotEqual(process.returncode, 0)

    def test_python_and_cpp_give_the_same_trajectory(self):
        self.require_torch()
        ranks = len(json.loads(TRAJECTORIES.read_text())["problem"]["a"])
        trace = self.new_path()
        flags = ("--compressor", "topk:0.5", "--weight-decay", 0.01, "--lr-schedule", "constant")
        self.train(
            *QUADRATIC, *flags, "--steps", 20, "--workers", ranks, "--trace-parameters", trace
        )
        self.call(
            self.with_torch, "-B", SUITES / "follow_trace.py", TRAJECTORIES, trace, ranks=ranks
        )

    def test_mpi_torch_distributed_and_the_simulator_give_the_same_bits(self):
        self.require_torch()
        script = SUITES / "same_bits.py"
        mpi = self.call(self.with_torch, "-B", script, ranks=3).stdout.splitlines()
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        gloo = self.call(*torchrun(self.with_torch, 3), script, env=env).stdout.splitlines()
        simulated = self.call(self.with_torch, "-B", SUITES / "own_methods.py", 3).stdout
        self.assertIn("MPI", mpi[0])
        self.assertIn("Gloo", gloo[0])
        self.assertEqual((len(mpi), mpi[1:]), (12, gloo[1:]))
        self.assertEqual(simulated.splitlines(), mpi[7:])

    @full_only
    def test_the_benchmark_of_the_transports_runs(self):
        self.require_torch()
        script = (self.with_torch, "-B", ROOT / "bench/pytorch/transports.py")
        rows = json.loads(self.call(*script, "--parameters", 1000, "--turns", 1, ranks=2).stdout)
        self.assertEqual([min(row["mpi_ms"], row["gloo_ms"]) > 0 for row in rows], [True] * 10)

    @full_only
    def test_the_benchmark_of_the_optimizers_runs(self):
        self.require_torch()
        script = (self.with_torch, "-B", ROOT / "bench/pytorch/optimizer_step.py")
        flags = ("--elements", 4, "--model", "flat:1000:4", "--turns", 1)
        rows = json.loads(self.call(*script, *flags, ranks=2).stdout)
        self.assertEqual([row["algorithm"] for row in rows], ["sgp", "sgp", "choco", "choco"])
        for row in rows:
            self.assertAlmostEqual(row["ratio"], row["ms"] / row["pytorch_ms"])

    @full_only
    def test_the_frameworks_under_mpirun(self):
        self.require_torch()
        (site,) = self.with_torch.parents[1].glob("lib/*/site-packages")
        env = {"PYTHONPATH": f"{site}:{ROOT / 'examples/frameworks'}"}
        (self.scratch / "text.txt").write_text(self.call("bible", "Gen1:1-50:26").stdout)
        test = (
            "FrameworksTest.test_ranks_get_distinct_batches_evaluate_the_average_and_resume_bitwise"
        )
        self.suite(FRAMEWORKS_PYTHON, "frameworks_suite.py", test, env=env)

    def test_five_lines_turn_ddp_into_gossip(self):
        self.require_torch()
        ddp, gossip = (ROOT / f"examples/pytorch/with_{name}.py" for name in ("ddp", "gossip"))
        lines = (path.read_text().splitlines() for path in (ddp, gossip))
        edits = difflib.SequenceMatcher(None, *lines).get_opcodes()
        self.assertLessEqual(
            sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal"), 5
        )
        for output in (
            self.call(self.with_torch, CHECK_GLOO_EXIT, gossip, ranks=2),
            self.call(*torchrun(self.with_torch, 2), CHECK_GLOO_EXIT, ddp),
            self.call(*torchrun(self.with_torch, 2), gossip),
        ):
            self.assertLess(float(output.stdout.split()[-1]), 0.01)

    @needs_ulfm
    def test_the_pytorch_example_continues_without_rank_0(self):
        self.require_torch()
        script = (self.with_torch, "-B", ROOT / "examples/pytorch/fault_tolerant.py", "checkpoints")
        process = self.start(*LAUNCH, "-n", 3, "--", *script, env=ON_OPEN_MPI_5)
        wait_for(Run(self.scratch).checkpoints)
        os.kill(ranks_under(process.pid)[0], signal.SIGKILL)
        output = self.finish(process)
        self.assertIn("rank 0 failed", output.stderr)
        self.assertIn("2 workers", output.stdout)
        self.assertLess(float(output.stdout.split()[-1]), 0.01)

    @needs_ulfm
    def test_pytorch_ranks_that_die_inside_collectives(self):
        self.require_torch()
        script = (self.with_torch, "-B", SUITES / "torch_failures.py", self.scratch)
        output = self.call(*LAUNCH, "-n", 5, "--", *script, env=ON_OPEN_MPI_5)
        self.assertEqual(output.stdout.count("survived"), 2, output.stderr)

    def run_script_of_0_1(self, python, name, *arguments):
        return self.call(python, "-B", RELEASE_0_1 / "programs" / name, *arguments, ranks=3)

    def assert_checkpoints_of_0_1_resume(self, python, *cases):
        """Each rank gets its own tensors back, and ends where 0.1's uninterrupted run did."""
        stored = shutil.copytree(RELEASE_0_1 / "stored/python", self.new_path())
        self.run_script_of_0_1(python, "checkpoints.py", "resume", stored, self.scratch, *cases)
        for file in (f"{case}.{rank}.json" for case in cases for rank in range(3)):
            actual = json.loads((self.scratch / file).read_text())
            expected = json.loads((stored / "results" / file).read_text())
            self.assertEqual(actual["saved"], expected["saved"], file)
            for name, tensor in expected["final"].items():
                np.testing.assert_allclose(actual["final"][name], tensor, atol=1e-5, err_msg=file)

    def test_numpy_programs_and_checkpoints_of_0_1(self):
        self.run_script_of_0_1(self.clean, "numpy_interface.py", self.scratch)
        cases = ("numpy-optimizer", "numpy-mixer", "numpy-set-peers")
        self.assert_checkpoints_of_0_1_resume(self.clean, *cases)

    def test_pytorch_programs_and_checkpoints_of_0_1(self):
        self.require_torch()
        self.run_script_of_0_1(self.with_torch, "torch_interface.py", self.scratch)
        cases = [f"torch-{kind}{lr}" for kind in ("sgd", "adamw") for lr in ("", "-numpy-scalar")]
        self.assert_checkpoints_of_0_1_resume(self.with_torch, *cases)

    @full_only
    def test_the_pytorch_example_of_0_1(self):
        self.require_torch()
        output = self.run_script_of_0_1(self.with_torch, "examples/pytorch/with_gossip.py")
        self.assertLess(float(output.stdout.split()[-1]), 0.01)

    @full_only
    def test_from_a_git_url_and_with_mpi4py(self):
        python = make_environment(sys.executable, self.new_path())
        pip(python, "install", "git+" + git_url_of_checkout(self.new_path()), "mpi4py")
        self.suite(python, "numpy_suite.py")
        self.call(python, "-B", SUITES / "with_mpi4py.py", ranks=4)

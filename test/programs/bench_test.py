"""Checks that the benchmarks run and are consistent. scripts/benchmark does the measuring."""

import csv
import json

from harness import (
    BIN,
    CHECK_GLOO_EXIT,
    GOSSIP,
    ROOT,
    TORCH_PYTHON,
    ProgramTest,
    Run,
    full_only,
    needs_torch,
)


class BenchTest(ProgramTest):
    def bench(self, *flags):
        output = self.call(BIN / "gossip-bench", *flags, "--steps", 2, "--json", ranks=2)
        return json.loads(output.stdout)

    def test_step_compares_each_method_with_local_sgd(self):
        rows = self.bench("step", "--model", "resnet20", "--threads", 2, "--gradients", "jumping")
        rows = {(row["method"], row["overlap"]): row for row in rows}
        self.assertEqual(rows["sgp", True]["bits_per_step"], 64 + 32 * 272_474)
        row = rows["choco/sign", False]
        self.assertAlmostEqual(row["ratio"], row["median_ms"] / row["local_sgd_ms"])
        self.assertTrue(row["p10_ms"] <= row["median_ms"] <= row["p90_ms"])

    def test_step_has_a_limit_for_the_methods_whose_traffic_is_known(self):
        flags = ("--model", "flat:9000", "--no-blocking", "--method", "allreduce", "choco/int4")
        rows = self.bench("step", *flags)
        self.assertEqual(
            [(row["overlap"], row["limit_ms"] is None) for row in rows],
            [(False, True), (True, False)],
        )

    def test_the_instruction_set_can_be_chosen(self):
        flags = ("kernels", "--model", "flat:1000", "--instruction-set")
        output = self.call(BIN / "gossip-bench", *flags, "MMX", status=2)
        self.assert_one_error(output, "no instruction set 'MMX'; choose from: ")
        oldest = output.stderr.split()[-1]
        self.assertEqual(self.bench(*flags, oldest)[0]["device"], f"cpu ({oldest})")

    def test_threads_are_compared_with_one_thread(self):
        (row,) = self.bench("threads", "--model", "flat:300000", "--method", "choco/sign")
        self.assertAlmostEqual(row["gain"], row["one_thread_ms"] / row["median_ms"])

    def test_kernels_include_the_plain_loop(self):
        rows = {row["kernel"]: row for row in self.bench("kernels", "--model", "flat:100000")}
        plain = rows["sgd, plain loop"]
        self.assertAlmostEqual(plain["gigabytes_per_second"] * plain["median_ms"], 2)

    def test_device_step_has_a_row_for_each_method_and_local_optimizer(self):
        flags = ("device-step", "--model", "flat:9000:3", "--method", "sgp", "choco/sign")
        rows = self.bench(*flags)
        self.assertEqual(
            [(row["local_optimizer"], row["method"]) for row in rows],
            [(local, method) for local in ("sgd", "adamw") for method in ("sgp", "choco/sign")],
        )
        self.assertEqual({(row["clock"], row["includes_host"]) for row in rows}, {("host", True)})
        lines = self.call(BIN / "gossip-bench", *flags, "--json-lines", ranks=2).stdout.splitlines()
        self.assertEqual([json.loads(line).keys() for line in lines], [row.keys() for row in rows])

    def test_device_step_refuses_a_method_that_waits_for_its_own_round(self):
        flags = ("device-step", "--model", "flat:100", "--method", "allreduce")
        output = self.call(BIN / "gossip-bench", *flags, ranks=2, status=2)
        self.assert_one_error(output, "time it with 'step'")

    @full_only
    def test_gpt2_has_the_size_of_the_124m_model(self):
        row = self.bench("device-step", "--model", "gpt2", "--method", "sgp")[0]
        self.assertEqual((row["parameters"], row["tensors"]), (124_439_808, 148))

    def test_overlap_is_measured_against_the_transfer(self):
        (row,) = self.bench("overlap")
        self.assertAlmostEqual(row["over_transfer"], row["mean_ms"] / row["transfer_ms"])

    def test_scaling_has_a_row_for_each_later_model(self):
        models = ("flat:100000", "flat:200000:50")
        (row,) = self.bench("scaling", "--model", *models, "--method", "sgp")
        self.assertEqual((row["against"], row["model"]), models)
        self.assertAlmostEqual(row["ns_per_parameter"], 5 * row["median_ms"])

    @full_only
    def test_the_resident_memory_is_what_the_library_states(self):
        flags = ("memory", "--device", "cpu", "--model", "flat:12000000:9")
        for row in self.bench(*flags, "--method", "sgp", "choco/int4"):
            self.assertAlmostEqual(row["step_mib"] / row["stated_step_mib"], 1, delta=0.1)
            self.assertAlmostEqual(row["peak_mib"] / row["stated_peak_mib"], 1, delta=0.1)


@needs_torch
class BaselineTest(ProgramTest):
    def baseline(self, script, *flags):
        command = (TORCH_PYTHON, "-B", CHECK_GLOO_EXIT, ROOT / "bench/pytorch" / script, *flags)
        return self.call(*command, "--rendezvous", self.new_path(), ranks=2).stdout

    def test_a_report_shows_ddp_beside_our_run(self):
        ddp = Run(self.new_path())
        self.baseline("ddp.py", "--steps", 100, "--hook", "fp16", "--out", ddp.folder)
        ours = self.train(
            "--steps", 100, "--workers", 2, "--algorithm", "allreduce", "--compressor", "fp16"
        )
        self.assertAlmostEqual(
            ddp.summary["test_accuracy"], ours.summary["test_accuracy"], delta=0.02
        )
        self.assertAlmostEqual(ddp.summary["bits_sent"] / ours.summary["bits_sent"], 1, places=3)
        self.call(GOSSIP, "report", self.scratch)
        rows = csv.DictReader((self.scratch / "report/results.csv").read_text().splitlines())
        self.assertEqual(
            {(row["algorithm"], row["status"]) for row in rows},
            {("pytorch-ddp", "done"), ("allreduce", "done")},
        )

    def test_every_step_runs(self):
        rows = json.loads(self.baseline("steps.py", "--model", "resnet20", "--steps", 2))
        self.assertEqual(len(rows), 8)

    def test_the_fused_optimizers_get_the_tensors_of_gossip_bench(self):
        script = (
            "import fused, math; s = fused.shapes_of('gpt2'); print(sum(map(math.prod, s)), len(s))"
        )
        env = {"PYTHONPATH": str(ROOT / "bench/pytorch")}
        self.assertEqual(self.call(TORCH_PYTHON, "-Bc", script, env=env).stdout, "124439808 148\n")
        flags = ("-Bm", "fused", "--device", "cpu", "--model", "flat:9001:3")
        lines = self.call(TORCH_PYTHON, *flags, env=env).stdout.splitlines()
        rows = [(row["local_optimizer"], row["parameters"]) for row in map(json.loads, lines)]
        self.assertEqual(rows, [("sgd", 9001), ("adamw", 9001)])

    def test_the_compressors_decode_to_what_they_define(self):
        script = ROOT / "test/python/baseline_codecs.py"
        self.call(TORCH_PYTHON, "-B", script, env={"PYTHONPATH": str(ROOT / "bench/pytorch")})

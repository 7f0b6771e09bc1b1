"""Trains over real TCP between network namespaces, whose interfaces count the bytes."""

import re
import unittest

from harness import FULL, GOSSIP, ROOT, ProgramTest, Run, can_make_namespaces, needs_torch
from samples import write_text

PEERS_PYTHON = ROOT / ".peers/bin/python"


@unittest.skipUnless(can_make_namespaces(), "making network namespaces needs root")
class NetworkTest(ProgramTest):
    def test_the_interfaces_count_the_bits_that_a_dense_run_reports(self):
        for hosts, algorithm in ((2, "sgp"), (3, "allreduce"))[: None if FULL else 1]:
            flags = ("--algorithm", algorithm, "--steps", 200)
            run = Run(self.new_path())
            slow_net = (ROOT / "scripts/slow-net", hosts, "1gbit")
            output = self.call(*slow_net, GOSSIP, "train", *flags, "--out", run.folder, env={})
            counted = 8 * sum(map(int, re.findall(r"sent (\d+) bytes", output.stderr)))
            print(f"{algorithm}: bits_sent is {run.summary['bits_sent'] / counted:.4f} of counted")
            self.assertAlmostEqual(run.summary["bits_sent"] / counted, 0.95, delta=0.05)
            self.assertEqual(run.summary["hardware"]["hosts"], hosts)
            self.assertEqual(run.model, self.train(*flags, "--workers", hosts).model)

    def test_simulated_seconds_match_real_ones(self):
        compressed = ("--compressor", "sign", "--topology", "ring", "--steps", 600)
        dense = ("--steps", 40)
        computing = ("--steps", 30, "--compute-time", "50ms", "--algorithm", "allreduce")
        for flags in (dense, compressed, computing)[: None if FULL else 1]:
            real = Run(self.new_path())
            slow_net = (ROOT / "scripts/slow-net", 2, "100mbit")
            self.call(*slow_net, GOSSIP, "train", *flags, "--out", real.folder, env={})
            simulated = self.train(*flags, "--workers", 2, "--link", "100mbit")
            print(
                f"{simulated.summary['seconds']:.2f} s for {real.summary['seconds']:.2f}:", *flags
            )
            self.assertEqual(simulated.model, real.model)
            # A real link can only be slower than its bandwidth, by an amount that depends on load.
            self.assertLess(simulated.summary["seconds"], real.summary["seconds"] * 1.2)
            bits_per_host = real.summary["bits_sent"] / 2
            self.assertGreater(simulated.summary["seconds"], 0.95 * bits_per_host / 100e6)


@needs_torch
@unittest.skipUnless(PEERS_PYTHON.exists(), "there is no .peers/")
@unittest.skipUnless(can_make_namespaces(), "making network namespaces needs root")
class PeersTest(ProgramTest):
    """Runs the trainers that the time-to-loss benchmark compares with."""

    def learn(self, script, flags):
        """Returns how far apart the ranks are halfway, before the learning rate vanishes."""
        data, run = self.new_path(), Run(self.new_path())
        write_text(data)
        self.call(
            *(ROOT / "scripts/slow-net", 2, "1gbit", "env", "GLOO_SOCKET_IFNAME=eth0"),
            *(PEERS_PYTHON, "-B", ROOT / "bench/pytorch" / script, *flags.split()),
            *("--data", data, "--steps", 40, "--lr", 0.003, "--warmup-steps", 5, "--log-every", 20),
            *("--evaluate-logged", "--rendezvous", self.new_path(), "--out", run.folder),
            env={},
        )
        halfway, last = run.records("evaluation")
        self.assertLess(last["loss"], halfway["loss"])
        self.assertLess(run.summary["test_bits_per_byte"], 6)
        return halfway["consensus_distance"]

    def test_powersgd_keeps_the_ranks_equal(self):
        self.assertEqual(self.learn("gpt_ddp.py", "--hook powersgd --powersgd-rank 4"), 0)

    def test_torchft_makes_the_ranks_equal_in_an_outer_step(self):
        self.assertEqual(self.learn("gpt_torchft.py", "--local-steps 5 --delay 1"), 0)

    def test_streaming_torchft_and_decent_dp_keep_the_ranks_close(self):
        for script, flags in (
            ("gpt_torchft.py", "--local-steps 4 --fragments 2 --delay 1 --alpha 0.5"),
            ("gpt_decent_dp.py", "--optimizer accum-adamw"),
        ):
            distance = self.learn(script, flags)
            self.assertTrue(0 < distance < 0.1, f"{script}: {distance}")

"""One of four workers computes five times slower. Compute is a sleep, so cores do not matter."""

from harness import QUADRATIC, ProgramTest


class StragglersTest(ProgramTest):
    def kept_rate(self, algorithm, seed, **launch):
        """The slowest of the other three workers' step rates, over that without a straggler."""
        flags = (*QUADRATIC, "--algorithm", algorithm, "--topology", "bipartite-exponential")
        flags += ("--steps", 40, "--eval-every", 0, "--compute-time", "10ms", "--seed", seed)
        even, slowed = (
            self.train(*flags, "--workers", 4, "--stragglers", count, **launch).summary[
                "worker_steps_per_second"
            ]
            for count in ("none", "1:factor=5")
        )
        return sorted(slowed)[1] / max(even)

    def test_under_adpsgd_the_others_keep_their_rate(self):
        for launch in ({"ranks": 4}, {}):
            for seed in (1, 2):  # a passive straggler, and an active one
                self.assertGreater(self.kept_rate("adpsgd", seed, **launch), 0.7)
        self.assertLess(self.kept_rate("sgp", 1), 0.3)

    def test_the_sum_of_x_is_kept(self):
        for launch in ({"ranks": 4}, {}):
            run = self.train(
                *("--algorithm", "adpsgd", "--topology", "ring", "--workers", 4, "--rounds", 100),
                *("--compute-time", "1ms", "--stragglers", 1),
                command="consensus",
                **launch,
            )
            self.assertLess(run.summary["relative_error"], 1e-10)

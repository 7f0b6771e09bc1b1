"""Tests topologies from matrices."""

import sys
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import libgossip
from libgossip import Exchange, InputError, Mixer, Schedule, Topology, simulate


def random_matrix(workers, seed):
    """Returns a directed ring with more edges, whose columns sum to 1 but whose rows do not."""
    random = np.random.default_rng(seed)
    edges = np.eye(workers) + np.roll(np.eye(workers), 1, 0) + (random.random((workers,) * 2) < 0.2)
    weights = edges * random.uniform(0.5, 1, edges.shape)
    return weights / weights.sum(0)


def mixed(world, topology, rounds=4, **options):
    x = np.eye(world.size, dtype=np.float32)[world.rank].copy()
    mixer = Mixer([x], topology=topology, broadcast_parameters=False, overlap=False, **options)
    for _ in range(rounds):
        mixer.mix()
    return x, mixer


class MatrixTest(unittest.TestCase):
    def test_a_mixer_runs_push_sum_on_the_matrices_in_turn(self):
        for seed in range(4):
            matrices = [random_matrix(3 + seed, [seed, round]) for round in range(1 + seed % 3)]
            schedule = Schedule(matrices)
            self.assertEqual((schedule.workers, schedule.period), (3 + seed, len(matrices)))
            product = np.eye(3 + seed)
            for round in range(4):
                assert_allclose(schedule.matrix(round), matrices[round % len(matrices)], atol=1e-15)
                product = matrices[round % len(matrices)] @ product
            results = simulate(3 + seed, lambda world, w=matrices: mixed(world, w)[0])
            assert_allclose(results, product / product.sum(1, keepdims=True), atol=1e-6)

    def test_the_matrix_of_a_built_in_graph_gives_the_same_bits(self):
        def body(world):
            options = {"compressor": "sign", "consensus_stepsize": 0.3}
            assert_array_equal(*(mixed(world, each, **options)[0] for each in ("ring", ring)))
            mixed(world, ring.astype(np.float32), algorithm="dpsgd")
            self.assertEqual(Exchange(ring.tolist()).in_peers, Exchange("ring").in_peers)

        ring = Schedule("ring", 5).matrix()
        simulate(5, body)

    def test_ranks_or_a_checkpoint_with_another_matrix_are_caught(self):
        def body(world):
            own = other if world.rank == 2 else matrix
            self.assertRaisesRegex(InputError, "topology is 'matrix:", mixed, world, own)
            self.assertRaisesRegex(InputError, "topology is 'matrix:", Exchange, own)
            mixed(world, matrix)[1].save(folder)
            self.assertTrue(mixed(world, Topology(matrix))[1].load(folder).exact)
            return mixed(world, other)[1].load(folder)

        folder, matrix = Path(sys.argv[1], "matrices"), random_matrix(4, 0)
        other = matrix.copy()
        other[:2, 0] += 0.001, -0.001
        with self.assertWarnsRegex(UserWarning, "graph"):
            self.assertFalse(simulate(4, body)[0].exact)

    def test_invalid_matrices_are_refused(self):
        good = random_matrix(4, 0)
        for words, matrix in (
            ("transpose", good.T),
            ("column 0 of the matrix of round 1 sums to 2", [good, 2 * good]),
            ("NaN", good * np.nan),
            (r"not float64\[3, 4\]", good[:3]),
            ("of one size", [good, np.eye(3)]),
            ("not complex", good + 0j),
            ("a topology is", []),
            ("a topology is", None),
            ("no path leads", np.eye(4)),
            ("no spectral gap", np.roll(np.eye(4), 1, 0)),
        ):
            self.assertRaisesRegex(InputError, words, Schedule, matrix)
        self.assertRaisesRegex(InputError, "built for 4", Schedule, good, 5)
        self.assertRaisesRegex(
            InputError, "4194304 edges", Schedule, np.full((2049, 2049), 1 / 2049)
        )
        self.assertRaisesRegex(InputError, "built for 4", simulate, 2, lambda w: mixed(w, good))
        self.assertRaisesRegex(InputError, "number of workers", libgossip.Schedule, "ring")

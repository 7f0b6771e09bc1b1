"""Tests all_reduce, all_gather and broadcast against the same sums on one rank."""

import unittest

import torch
from libgossip.torch import all_gather, all_reduce, broadcast
from torch.testing import assert_close
from torch_support import world

from libgossip import InputError


def tensor_of(rank, dtype=torch.float32, rows=2):
    values = torch.randn(3, rows, generator=torch.Generator().manual_seed(rank))
    return (4 * values).to(dtype).T  # It is not contiguous.


class CollectivesTest(unittest.TestCase):
    def test_all_reduce_keeps_the_type_and_leaves_its_input_alone(self):
        for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.int32, torch.bool):
            every = torch.stack([tensor_of(rank, dtype) for rank in range(world.size)]).double()
            expected = {"sum": every.sum(0), "min": every.amin(0), "max": every.amax(0)}
            if dtype.is_floating_point:
                expected["mean"] = every.mean(0)
            for op, values in expected.items():
                own = tensor_of(world.rank, dtype)
                wide = op == "sum" and not dtype.is_floating_point
                assert_close(all_reduce(own, op), values.to(torch.int64 if wide else dtype))
                assert_close(own, tensor_of(world.rank, dtype))
        self.assertEqual(all_reduce(torch.tensor(2**53 + 1), "sum"), world.size * (2**53 + 1))
        self.assertEqual(all_reduce(torch.zeros(0, 2)).shape, (0, 2))

    def test_a_nan_on_any_rank_reaches_all(self):
        for op in ("mean", "min", "max"):
            own = torch.zeros(world.size + 1)
            own[world.rank] = torch.nan
            self.assertEqual(all_reduce(own, op).isnan().tolist(), [True] * world.size + [False])

    def test_all_gather_takes_unequal_rows_and_scalars(self):
        for dtype in (torch.bfloat16, torch.int64):
            parts = [tensor_of(rank, dtype, rows=rank) for rank in range(world.size)]
            assert_close(all_gather(parts[world.rank]), torch.cat(parts))
        self.assertEqual(all_gather(torch.tensor(world.rank)).tolist(), list(range(world.size)))

    def test_broadcast_returns_the_root_s_tensor(self):
        root = world.size - 1
        assert_close(broadcast(tensor_of(world.rank), root), tensor_of(root))
        self.assertEqual(broadcast(torch.tensor(world.rank)), 0)

    def test_gradients_are_those_of_the_sum_of_all_ranks_losses(self):
        for collective, on_one_rank in (
            (all_reduce, lambda every: torch.stack(every).mean(0)),
            (lambda own: all_reduce(own, "sum"), sum),
            (all_gather, torch.cat),
            (lambda own: broadcast(own, 1), lambda every: every[1] + 0 * sum(every)),
        ):
            every = [tensor_of(rank).requires_grad_() for rank in range(world.size)]
            sum((on_one_rank(every) - rank).square().sum() for rank in range(world.size)).backward()
            own = tensor_of(world.rank).requires_grad_()
            (collective(own) - world.rank).square().sum().backward()
            assert_close(own.grad, every[world.rank].grad)

    def test_a_mistake_on_one_rank_raises_on_all(self):
        ones, is_first = torch.ones(2), world.rank == 0
        for words, call in (
            ("shape", lambda: all_reduce(torch.ones(2 + is_first))),
            ("shape", lambda: all_gather(torch.ones(2, 2 + is_first))),
            ("float64", lambda: broadcast(ones.double() if is_first else ones)),
            ("the call", lambda: all_reduce(ones, "sum" if is_first else "max")),
            ("dense", lambda: all_reduce(ones.to_sparse() if is_first else ones)),
            ("dense", lambda: all_gather(1.0)),
            ("no mean", lambda: all_reduce(ones.long())),
            ("'median'", lambda: all_reduce(ones, "median")),
            ("the root must be", lambda: broadcast(ones, world.size)),
        ):
            self.assertRaisesRegex(InputError, words, call)

"""Topologies from mixing matrices and NetworkX graphs, and their weights round by round."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, Protocol, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._core import InputError

TOLERANCE = 1e-6
"""A column may miss 1 by this much, as one of float32 does."""

Edges = NDArray[np.float64]
"""A row of sender, receiver and weight for each edge of a round."""


class Graph(Protocol):
    """A NetworkX graph. The package never imports NetworkX."""

    def is_directed(self) -> bool: ...
    def is_multigraph(self) -> bool: ...


Rounds = Union[ArrayLike, Graph, Sequence[Graph]]
TopologyLike = Union[str, _core.Topology, Rounds]


class Topology(_core.Topology):
    """A graph from a mixing matrix or a NetworkX graph, or from a list of either for the rounds.

    `W[j, i]` is the share of worker i's value that worker j gets, so a round computes `W @ x`, and
    every column sums to 1. In a graph, the edge attribute `weight` is the share of the sender's
    value that the edge carries, and the sender keeps the rest. If no edge has it, or `weight` is
    None, the mixing rule gives the weights.

    Every `topology=` also takes the matrices or graphs themselves. Making this is not collective.
    It raises InputError if the weights are invalid, or some worker can never reach another.
    """

    nodes: list[Hashable]
    """The node of each rank. The nodes 0 to n - 1 are their own ranks; others keep their order."""

    def __init__(
        self, rounds: Rounds, *, label: str | None = None, weight: str | None = "weight"
    ) -> None:
        given: Any = [rounds] if _is_graph(rounds) or _is_sparse(rounds) else rounds
        if isinstance(given, (list, tuple)) and given and all(map(_is_graph, given)):
            self.nodes = _nodes_of(given)
            edges = [_edges_of_graph(graph, self.nodes, weight) for graph in given]
            kind = "graph"
        else:
            matrices = _matrices(given)
            self.nodes = list(range(matrices.shape[1]))
            edges = [_edges_of_matrix(matrix, round) for round, matrix in enumerate(matrices)]
            kind = "matrix"
        lacks_weight = np.isnan(np.concatenate(edges)[:, 2])
        if lacks_weight.any() and not lacks_weight.all():
            raise InputError(
                f"only some edges have the attribute {weight!r}; give it to all, or pass "
                "libgossip.Topology(graph, weight=None)"
            )
        super().__init__(label or kind, len(self.nodes), edges, weighted=not lacks_weight.any())

    def __repr__(self) -> str:
        return self.name


def spec_or_topology(topology: TopologyLike) -> str | _core.Topology:
    return topology if isinstance(topology, (str, _core.Topology)) else Topology(topology)


class Schedule(_core.Schedule):
    """A topology with its mixing weights, round by round. It does not need MPI.

    `topology` is a spec from `topologies()`, or what `Topology` takes, which needs no `workers`.
    `mixing` is a spec from `mixings()`. An invalid spec, worker or round raises InputError.
    """

    def __init__(
        self,
        topology: TopologyLike,
        workers: int | None = None,
        *,
        peers: int | None = None,
        mixing: str = "auto",
        seed: int = 1,
    ) -> None:
        given = spec_or_topology(topology)
        if workers is None:
            if isinstance(given, str):
                raise InputError(f"topology '{given}' needs the number of workers; pass `workers`")
            workers = given.workers
        super().__init__(given, workers, peers=peers, mixing=mixing, seed=seed)


def _is_graph(value: object) -> bool:
    return hasattr(value, "is_directed")


def _is_sparse(value: object) -> bool:
    return hasattr(value, "toarray")


def _matrices(given: Any) -> NDArray[np.float64]:
    """Returns an array that is indexed as [round, to, from]."""
    if isinstance(given, (list, tuple)):
        given = [each.toarray() if _is_sparse(each) else each for each in given]
    try:
        values = np.asarray(given)
    except ValueError:
        values = np.array(None)  # The rows or the matrices differ in size.
    is_square = values.ndim in (2, 3) and values.shape[-1] == values.shape[-2] and values.size > 0
    if not is_square or values.dtype.kind not in "biuf":
        found = (
            f"{values.dtype}{list(values.shape)}" if values.ndim else f"this {type(given).__name__}"
        )
        raise InputError(
            "a topology is a spec, a real square matrix, a NetworkX graph, or a list of matrices "
            f"or of graphs of one size, not {found}"
        )
    return values.astype(np.float64).reshape(-1, *values.shape[-2:])


def _edges_of_matrix(matrix: NDArray[np.float64], round: int) -> Edges:
    if not np.isfinite(matrix).all():
        raise InputError(f"the matrix of round {round} holds a NaN or an infinity")
    columns, rows = (np.abs(matrix.sum(axis) - 1) > TOLERANCE for axis in (0, 1))
    if columns.any():
        remedy = (
            "a column holds the shares of its worker's value that each worker gets. For an "
            "adjacency matrix A, pass networkx.from_numpy_array(A, edge_attr=None)"
            if rows.any()
            else "the rows do, so transpose the matrix: W[j, i] is what j gets of i's value"
        )
        column = np.flatnonzero(columns)[0]
        raise InputError(
            f"column {column} of the matrix of round {round} sums to "
            f"{matrix[:, column].sum():.9g}, not 1; {remedy}"
        )
    receivers, senders = matrix.nonzero()
    return np.column_stack([senders, receivers, matrix[receivers, senders]])


def _nodes_of(graphs: Sequence[Any]) -> list[Hashable]:
    nodes = list(graphs[0])
    if any(set(graph) != set(nodes) for graph in graphs):
        raise InputError("the graphs of all rounds must have the same nodes; add the idle ones too")
    return sorted(nodes) if set(nodes) == set(range(len(nodes))) else nodes


def _edges_of_graph(graph: Any, nodes: list[Hashable], weight: str | None) -> Edges:
    """An edge without the attribute gets a weight of NaN."""
    if graph.is_multigraph():
        raise InputError("a topology has no parallel edges; convert it to a Graph or a DiGraph")
    edges: list[tuple[int, int, float]] = []
    rank_of = {node: rank for rank, node in enumerate(nodes)}
    for node, neighbours in graph.adjacency():
        shares = {peer: data[weight] for peer, data in neighbours.items() if weight in data}
        _require_shares(node, shares)
        peers = (peer for peer in neighbours if peer != node)
        edges += [(rank_of[node], rank_of[peer], shares.get(peer, math.nan)) for peer in peers]
    return np.array(edges, np.float64).reshape(-1, 3)


def _require_shares(node: Hashable, shares: dict[Hashable, Any]) -> None:
    try:
        total = math.fsum(shares.values())
    except (TypeError, ValueError):
        total = math.nan
    # A self-loop is the share that the node keeps.
    least = 1 - TOLERANCE if node in shares else -math.inf
    if math.isfinite(total) and least <= total <= 1 + TOLERANCE:
        return
    raise InputError(
        f"the weights of the edges from node {node!r} sum to {total:.9g}, but they are shares of "
        "its value, which sum to at most 1, or to 1 with a self-loop; to have the mixing rule give "
        "the weights, pass libgossip.Topology(graph, weight=None)"
    )

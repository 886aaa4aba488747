"""Grouping items by the connected components of a graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from loamlight.core.arrays import IndexArray


def find_equal_key_pairs(keys: Sequence[Hashable | None]) -> Iterator[tuple[int, int]]:
    """Return a minimal set of index pairs that connects all items with equal `keys`. None keys are ignored."""
    indices_by_key = defaultdict(list)
    for index, key in enumerate(keys):
        if key is not None:
            indices_by_key[key].append(index)
    return (pair for indices in indices_by_key.values() for pair in pairwise(indices))


def find_connected_components(node_count: int, edges: Iterable[tuple[int, int]]) -> IndexArray:
    """Return each node's component index in an undirected graph. Components are ordered by their first node."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sources, targets = np.array(list(edges), np.intp).reshape(-1, 2).T
    adjacency = coo_array((np.ones(len(sources)), (sources, targets)), shape=(node_count, node_count))
    _, component_indices = connected_components(adjacency, directed=False)
    return component_indices.astype(np.intp)

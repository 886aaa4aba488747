"""Connected components, and the edges that connect equal keys."""

import pytest

from loamlight.core.graphs import find_connected_components, find_equal_key_pairs


def test_numbers_components_by_first_node():
    assert find_connected_components(6, [(4, 5), (1, 3), (5, 1)]).tolist() == [0, 1, 2, 1, 1, 1]


def test_each_node_is_a_component_without_edges():
    assert find_connected_components(3, []).tolist() == [0, 1, 2]


def test_self_loops_and_duplicate_edges_have_no_effect():
    assert find_connected_components(3, [(1, 1), (0, 2), (0, 2), (2, 0)]).tolist() == [0, 1, 0]


def test_pairs_consecutive_indices_of_equal_keys():
    assert sorted(find_equal_key_pairs(["a", "b", "a", "c", "b", "a"])) == [(0, 2), (1, 4), (2, 5)]


def test_does_not_pair_none_keys():
    assert list(find_equal_key_pairs([None, "a", None])) == []


@pytest.mark.parametrize("key", [0, ""], ids=["zero", "empty string"])
def test_pairs_falsy_keys(key):
    assert list(find_equal_key_pairs([key, key])) == [(0, 1)]

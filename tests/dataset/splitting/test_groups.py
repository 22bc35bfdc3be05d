"""Connected components."""

from mogao.dataset.splitting import groups


def test_components_are_transitive_and_sorted():
    links = [("e", "c"), ("a", "c"), ("f", "b")]
    assert groups.find_connected_components("fedcba", links) == [["a", "c", "e"], ["b", "f"], ["d"]]


def test_unknown_node_does_not_connect_its_neighbours():
    assert groups.find_connected_components("ab", [("a", "x"), ("x", "b")]) == [["a"], ["b"]]

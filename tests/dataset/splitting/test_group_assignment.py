"""Assigning groups of known sizes to the splits."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mogao.dataset.splitting.group_assignment import assign_groups
from mogao.errors import MogaoError
from mogao.params.splits import SplitParams


def create_group_sizes(group_count):
    """Return tile counts that depend only on each group's index."""
    tile_counts = [random.Random(index).choice([1, 2, 4, 6, 12, 40]) for index in range(group_count)]
    return {f"group {index}": Counter(murals=tile_count) for index, tile_count in enumerate(tile_counts)}


def assign_murals(sizes, **params):
    return assign_groups(sizes, {}, ["murals"], SplitParams(**params))


def count_split_tiles(sizes, **params):
    tile_counts = Counter()
    for group_id, split in assign_murals(sizes, **params).items():
        tile_counts[split] += sizes[group_id]["murals"]
    return tile_counts


@pytest.mark.parametrize("seed", range(5))
def test_tile_counts_are_met_exactly(seed):
    tile_counts = count_split_tiles(create_group_sizes(300), seed=seed, test=50, validation=20)
    assert (tile_counts["test"], tile_counts["validation"]) == (50, 20)


@pytest.mark.parametrize("seed", range(5))
def test_fractions_are_met_approximately(seed):
    tile_counts = count_split_tiles(create_group_sizes(300), seed=seed, test=0.2, validation=0.1)
    assert tile_counts["test"] == pytest.approx(0.2 * tile_counts.total(), rel=0.08)
    assert tile_counts["validation"] == pytest.approx(0.1 * tile_counts.total(), rel=0.08)


def test_new_groups_move_few_existing_groups():
    before = assign_murals(create_group_sizes(500))
    after = assign_murals(create_group_sizes(525))
    moved_ids = [group_id for group_id in before if before[group_id] != after[group_id]]
    assert len(moved_ids) <= 10


@given(st.lists(st.integers(1, 64), min_size=3, max_size=8), st.integers(0, 9))
def test_three_groups_fill_every_split(tile_counts, seed):
    sizes = {str(index): Counter(murals=tile_count) for index, tile_count in enumerate(tile_counts)}
    assert set(assign_murals(sizes, seed=seed).values()) == {"train", "validation", "test"}


def test_two_groups_raise_an_error():
    with pytest.raises(MogaoError, match="murals has 2 group"):
        assign_murals(create_group_sizes(2))


def test_oversized_test_split_raises_an_error_with_the_param():
    with pytest.raises(MogaoError, match=r"lower split\.test=500"):
        assign_murals(create_group_sizes(4), test=500)

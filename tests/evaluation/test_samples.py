"""The pairing of test tiles with test masks."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mogao.evaluation.samples import pair_samples

TILE_IDS = st.integers(1, 9).map(lambda count: [f"tile {index}" for index in range(count)])
MASK_BINS = st.lists(st.integers(1, 6), min_size=1, max_size=12)


@given(TILE_IDS, MASK_BINS, st.integers(1, 40))
def test_pairs_are_distinct_and_balanced_over_tiles(tile_ids, mask_bins, max_per_bin):
    samples = pair_samples(tile_ids, mask_bins, max_per_bin)
    assert len(set(samples)) == len(samples)
    assert all(mask_bins[sample.mask_index] == sample.bin_number for sample in samples)
    for bin_number in set(mask_bins):
        tile_indices = [sample.tile_index for sample in samples if sample.bin_number == bin_number]
        assert len(tile_indices) == min(max_per_bin, len(tile_ids) * mask_bins.count(bin_number))
        assert np.ptp(np.bincount(tile_indices, minlength=len(tile_ids))) <= 1


@given(TILE_IDS, MASK_BINS, st.integers(1, 40))
def test_pairs_do_not_depend_on_tile_order(tile_ids, mask_bins, max_per_bin):
    def list_pairs(ids):
        return [(ids[sample.tile_index], sample.mask_index) for sample in pair_samples(ids, mask_bins, max_per_bin)]

    assert list_pairs(tile_ids) == list_pairs(tile_ids[::-1])

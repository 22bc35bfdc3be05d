import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mogao.restoration.regions import RegionPlanner

SIZES = st.integers(1, 2000)
BOXES = st.lists(st.tuples(*[st.integers(0, 1500)] * 4), max_size=5)


@given(SIZES, SIZES, BOXES)
def test_every_hole_pixel_is_written_opaquely_before_it_is_blended(height, width, boxes):
    mask = np.zeros((height, width), bool)
    for top, left, box_height, box_width in boxes:
        mask[top : top + 1 + box_height, left : left + 1 + box_width // 3] = True
    is_written = np.zeros_like(mask)
    for region in RegionPlanner(mask).plan_regions():
        holes = region.select_holes(mask)
        is_opaque = region.compute_opacity() == 1
        assert (is_written[region.output_box] | is_opaque)[holes].all()
        is_written[region.output_box] |= holes
    assert np.array_equal(is_written, mask)

"""Planning the splits from synthetic records. The tests refer to each image by an integer index."""

import copy
import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mogao.curation.decisions import Decisions, shorten_image_id
from mogao.curation.releases import ReleaseEntry
from mogao.dataset.records import CatalogImage, Match, ScreeningRecord, TileCandidate
from mogao.dataset.splitting.planning import plan_splits
from mogao.dataset.splitting.release_constraints import BRIDGES_SPLITS, LINKED_AFTER_RELEASE
from mogao.dataset.splitting.tile_selection import select_tiles
from mogao.errors import MogaoError
from mogao.params.splits import SplitParams

ALL_SPLITS = {"train", "validation", "test"}


def get_image_id(index):
    return hashlib.sha256(str(index).encode()).hexdigest()


def create_selection(index, decisions, tile_count=3, cap=64, sharpness=0.5, is_grey=False, **image_fields):
    """Select the tiles of an image that is one row of `tile_count` usable tiles."""
    picture_id = get_image_id(index)
    image_fields = {"width": 256 * tile_count, "height": 256, "file_bytes": 1000, "page": 0} | image_fields
    image = CatalogImage(origin=str(index), file="", picture_id=picture_id, **image_fields)
    candidates = [TileCandidate(x=256 * column, y=0, fault="") for column in range(tile_count)]
    screening = ScreeningRecord(picture_id=picture_id, scale=1, sharpness=sharpness, is_grey=is_grey, spots=candidates)
    return select_tiles(image, screening, decisions, cap)


def create_match(first, second, shared_fractions=(0.5, 0.5), zoom=1.0):
    outlines = [[(0, 0), (fraction, 0), (fraction, 1), (0, 1)] for fraction in shared_fractions]
    return Match(pictures=(get_image_id(first), get_image_id(second)), agreement=1, zoom=zoom, outlines=outlines)


def draw_links(image_count, max_link_count):
    indices = st.integers(0, image_count - 1)
    links = st.tuples(indices, indices).filter(lambda link: link[0] != link[1])
    return st.lists(links, max_size=max_link_count)


class IndexedPlan:
    """The result of `plan_splits` by image index. `overrides` holds arguments of `create_selection` by index."""

    def __init__(self, murals, matches=(), decision_lines=(), release=(), overrides=None, silk=()):
        decisions = Decisions()
        for verb, *indices in decision_lines:
            decisions.apply_line(" ".join([verb, *map(get_image_id, indices)]))
        collections = dict.fromkeys(murals, "murals") | dict.fromkeys(silk, "silk")
        selections = {}
        for index, collection in collections.items():
            selection = create_selection(index, decisions, **(overrides or {}).get(index, {}))
            selections.setdefault(collection, {})[get_image_id(index)] = selection

        plan = plan_splits(selections, list(matches), decisions, list(release), SplitParams(test=0.2))
        self.selections = {index: plan.selections[name][get_image_id(index)] for index, name in collections.items()}
        self.splits = {index: plan.splits.get(get_image_id(index)) for index in collections}
        self.group_ids = {index: plan.group_ids[get_image_id(index)] for index in collections}

    def find_image(self, split):
        return next(index for index in self.splits if self.splits[index] == split)

    def get_drop_reasons(self):
        return {index: selection.dropped for index, selection in self.selections.items() if selection.dropped}

    def get_held_out_tiles(self):
        return {
            index: (self.splits[index], self.group_ids[index], selection.corners)
            for index, selection in self.selections.items()
            if selection.corners and self.splits[index] != "train"
        }

    def create_release(self):
        return [
            ReleaseEntry(
                origin=str(index),
                file="",
                collection="murals",
                picture_id=get_image_id(index),
                group_id=self.group_ids[index],
                split=split,
                page=0,
                scale=1,
                tiles=self.selections[index].corners,
            )
            for index, split in self.splits.items()
            if split
        ]


@given(draw_links(60, 25))
def test_linked_images_have_one_group_and_split_across_collections(links):
    murals, silk = range(30), range(30, 60)
    plan = IndexedPlan(murals, [create_match(*link) for link in links], silk=silk)
    for first, second in links:
        assert plan.group_ids[first] == plan.group_ids[second]
        assert plan.splits[first] == plan.splits[second]
    assert {plan.splits[index] for index in murals} == ALL_SPLITS
    assert {plan.splits[index] for index in silk} == ALL_SPLITS


def test_three_images_in_two_groups_raise_an_error():
    with pytest.raises(MogaoError, match="has 2 group"):
        IndexedPlan(range(3), [create_match(0, 1)])


@pytest.mark.parametrize(
    ("shared_fractions", "zoom", "second_overrides", "expected_copies"),
    [
        pytest.param((1, 1), 0.5, {}, [1], id="second is smaller"),
        pytest.param((1, 1), 2, {}, [0], id="second is larger"),
        pytest.param((1, 1), 2, {"sharpness": 0.25}, [1], id="second is an enlargement"),
        pytest.param((1, 1), 1, {"file_bytes": 300}, [1], id="second is more compressed"),
        pytest.param((1, 1), 1.5, {"is_grey": True}, [1], id="second is greyscale"),
        pytest.param((0.3, 1), 1, {}, [1], id="second is a crop"),
        pytest.param((0.1, 1), 3, {}, [], id="second is a close-up"),
        pytest.param((0.6, 0.6), 1, {}, [], id="partial overlap"),
    ],
)
def test_only_the_worse_copy_is_dropped_and_its_links_remain(shared_fractions, zoom, second_overrides, expected_copies):
    matches = [create_match(0, 1, shared_fractions, zoom), create_match(1, 2), create_match(0, 3)]
    plan = IndexedPlan(range(12), matches, overrides={1: second_overrides})
    assert plan.get_drop_reasons() == dict.fromkeys(expected_copies, "copy")
    assert len({plan.group_ids[index] for index in range(4)}) == 1


def test_object_numbers_link_images_unless_they_are_placeholders():
    object_numbers = ["1924.3 A", "1924.3a", "n/a", "n/a", "-", "-"]
    overrides = {index: {"object_number": object_number} for index, object_number in enumerate(object_numbers)}
    plan = IndexedPlan(range(12), overrides=overrides)
    assert plan.group_ids[0] == plan.group_ids[1]
    assert len(set(plan.group_ids.values())) == 11


def test_decisions_override_copies_and_groups():
    matches = [create_match(original, original + 1, (1, 1), zoom=0.5) for original in (0, 2, 4)]
    decision_lines = [("reject", 0), ("accept", 3), ("part", 5, 4), ("join", 6, 7), ("reject", 8), ("reset", 8)]
    plan = IndexedPlan(range(14), matches, decision_lines)
    assert plan.get_drop_reasons() == {0: "rejected"}
    assert plan.group_ids[4] != plan.group_ids[5]
    assert plan.group_ids[6] == plan.group_ids[7]


def test_raising_the_cap_only_adds_tiles():
    corners = create_selection(0, Decisions(), tile_count=20, cap=5).corners
    assert len(corners) == 5
    assert set(corners) < set(create_selection(0, Decisions(), tile_count=20, cap=9).corners)


def test_tile_decisions_override_the_cap():
    capped = create_selection(0, Decisions(), tile_count=20, cap=5)
    rejected_corner, *other_corners = capped.corners
    accepted_corner = next(corner for corner, fault in capped.faults.items() if fault)
    verdicts = {capped.get_tile_id(rejected_corner): "reject", capped.get_tile_id(accepted_corner): "accept"}
    actual = create_selection(0, Decisions(verdicts), tile_count=20, cap=5)
    assert set(actual.corners) == {*other_corners, accepted_corner}


@given(draw_links(50, 30), st.booleans())
def test_release_keeps_held_out_tiles_and_prevents_leaks(links, are_better_copies):
    before = IndexedPlan(range(30))
    match_options = {"shared_fractions": (1, 1), "zoom": 2} if are_better_copies else {}
    matches = [create_match(*sorted(link), **match_options) for link in links]
    overrides = {index: {"tile_count": 5} for index in range(50)}
    after = IndexedPlan(range(50), matches, release=before.create_release(), overrides=overrides)

    assert after.get_held_out_tiles() == before.get_held_out_tiles()
    assert {index: after.splits[index] for index in range(30)} == before.splits
    held_out = after.get_held_out_tiles().keys()
    training = {index for index, selection in after.selections.items() if selection.corners} - held_out
    for link in links:
        assert training.isdisjoint(link) or held_out.isdisjoint(link)


def test_new_image_that_bridges_two_released_splits_is_excluded():
    before = IndexedPlan(range(30))
    matches = [create_match(before.find_image("train"), 30), create_match(30, before.find_image("test"))]
    after = IndexedPlan(range(32), matches, release=before.create_release())
    assert after.get_drop_reasons() == {30: BRIDGES_SPLITS}
    assert (after.splits[30], after.splits[31]) == (None, "train")


def test_join_after_a_release_drops_the_training_image():
    before = IndexedPlan(range(30))
    train_index, test_index = before.find_image("train"), before.find_image("test")
    after = IndexedPlan(range(30), decision_lines=[("join", train_index, test_index)], release=before.create_release())
    assert after.get_drop_reasons() == {train_index: LINKED_AFTER_RELEASE}


def test_rejecting_a_held_out_image_raises_an_error():
    before = IndexedPlan(range(30))
    test_index = before.find_image("test")
    with pytest.raises(MogaoError, match=shorten_image_id(get_image_id(test_index))):
        IndexedPlan(range(30), decision_lines=[("reject", test_index)], release=before.create_release())


def test_collection_newer_than_the_release_gets_all_splits():
    before = IndexedPlan(range(30))
    silk = range(30, 50)
    matches = [create_match(before.find_image("test"), 30)]
    after = IndexedPlan(range(30), matches, release=before.create_release(), silk=silk)
    assert after.splits[30] == "test"
    assert {after.splits[index] for index in silk} == ALL_SPLITS


def test_planning_does_not_modify_its_arguments():
    before = IndexedPlan(range(30))
    bridge = [create_match(before.find_image("train"), 30), create_match(30, before.find_image("test"))]
    matches = [*bridge, create_match(31, 32, (1, 1), zoom=0.5)]
    selections = {get_image_id(index): create_selection(index, Decisions(), tile_count=5) for index in range(33)}
    arguments = {"murals": selections}, matches, Decisions(), before.create_release(), SplitParams()
    expected_arguments = copy.deepcopy(arguments)

    plan = plan_splits(*arguments)
    assert {selection.dropped for selection in plan.selections["murals"].values()} == {"", BRIDGES_SPLITS, "copy"}
    assert arguments == expected_arguments

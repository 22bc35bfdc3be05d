import shutil

import numpy as np
import pytest
from torch.utils.data import DataLoader

from mogao.dataset.shards.loader import TrainingBatches
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.sampling import MaskMixture
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams


def create_batches(tiles, track="oracle", **options):
    builder = ConditioningBuilder.from_run(RunParams(model="stma", track=track), LineParams())
    options = {"batch_size": 5, "crop_size": 64, "seed": 0} | options
    return TrainingBatches(tiles, MaskMixture({"irregular": 1}, {}), builder, **options)


class CoordinateDataset:
    """One tile, in which the pixels and the lines encode their coordinates."""

    rows, columns = np.mgrid[:256, :256].astype(np.uint8)

    def __len__(self):
        return 1

    def read_image(self, _index):
        return np.dstack([self.rows, self.columns, self.rows])

    def read_lines(self, _index):
        return (self.rows / 512 + self.columns / 2048).astype(np.float32)


@pytest.fixture
def tiles(dataset):
    return TileDataset(dataset / "shards/murals", "train")


def test_image_and_lines_get_same_crop_and_flip():
    images, _, conditioning, _ = create_batches(CoordinateDataset(), batch_size=20)[0]
    assert np.allclose(conditioning.lines, images[..., 0] / 512 + images[..., 1] / 2048)
    is_flipped = images[:, 0, 0, 1] > images[:, 0, 1, 1]
    assert 0 < is_flipped.sum() < 20
    assert len({tuple(image[0, 0]) for image in images}) == 20


def test_each_epoch_has_every_tile_once_with_new_masks(tiles):
    batches = create_batches(tiles, batch_size=len(tiles), crop_size=256)
    first_epoch, second_epoch = batches[0], batches[1]
    expected_sums = sorted(int(tiles.read_image(index).sum()) for index in range(len(tiles)))
    for epoch in (first_epoch, second_epoch):
        assert sorted(epoch.images.sum(axis=(1, 2, 3))) == expected_sums
    assert len({mask.tobytes() for mask in (*first_epoch.masks, *second_epoch.masks)}) == 2 * len(tiles)


def test_batches_depend_on_seed_but_not_on_workers(tiles):
    batches = create_batches(tiles, "blind")
    loader = DataLoader(batches, batch_size=None, sampler=range(4), num_workers=2, multiprocessing_context="spawn")
    for step, actual in zip(range(4), loader, strict=True):
        expected = batches[step]
        assert np.array_equal(actual.images, expected.images)
        assert np.array_equal(actual.masks, expected.masks)
        assert np.array_equal(actual.conditioning.lines, expected.conditioning.lines)
        assert expected.masks.any(axis=(1, 2)).all()
        assert not expected.conditioning.lines[expected.masks].any()
    assert not np.array_equal(create_batches(tiles, seed=1)[0].images, batches[0].images)


def test_cached_tiles_are_read_without_shards(dataset, tiles, tmp_path):
    shards_directory = shutil.copytree(dataset / "shards/murals", tmp_path / "shards")
    cached_tiles = TileDataset(shards_directory, "train", tmp_path / "cache")
    np.testing.assert_equal(cached_tiles[2], tiles[2])
    shutil.rmtree(shards_directory)
    np.testing.assert_equal(cached_tiles[2], tiles[2])


def test_partial_batches_of_two_ranks_concatenate_to_whole_batch(tiles):
    parts = [create_batches(tiles, batch_size=4, batch_indices=range(start, start + 2))[3].images for start in (0, 2)]
    assert np.array_equal(np.concatenate(parts), create_batches(tiles, batch_size=4)[3].images)

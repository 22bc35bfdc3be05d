import numpy as np
from helpers import get_mural

from mogao.networks.models import medfe
from mogao.training.targets import TargetBuilder


def test_costly_targets_are_cached_for_whole_tiles_only(tmp_path, monkeypatch):
    computed_sizes = []

    def record_call(image):
        computed_sizes.append(len(image))
        return {"inverted": ~image}

    monkeypatch.setattr(medfe.Recipe, "targets", staticmethod(record_call))
    for size in (256, 256, 192, 192):
        image = get_mural(0)[:size, :size]
        assert np.array_equal(TargetBuilder("medfe", tmp_path)(image)["inverted"], ~image)
    assert computed_sizes == [256, 192, 192]

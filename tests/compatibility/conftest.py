import shutil

import pytest
from compatibility.images import draw_image, write_bmp
from compatibility.workspaces import create_workspace, run_stage, set_params


@pytest.fixture(scope="session")
def empty_workspace(tmp_path_factory):
    return create_workspace(tmp_path_factory.mktemp("compatibility") / "empty")


@pytest.fixture(scope="session")
def seeded_workspace(empty_workspace):
    """A workspace built up to the shards. Its images include a copy, two overlapping views and one over the cap."""
    workspace = shutil.copytree(empty_workspace, empty_workspace.with_name("seeded"))
    images = {f"image-{seed}": draw_image(seed, 256, 512 if seed % 2 else 256) for seed in range(10)}
    wall = draw_image(20, 256, 768)
    images |= {"left-view": wall[:, :512], "right-view": wall[:, 256:]}
    images |= {"large": draw_image(21, 512, 768), "copy": images["image-3"][:, 100:420]}
    for name, image in images.items():
        write_bmp(workspace / "images" / f"{name}.bmp", image)
    set_params(
        workspace,
        collections={"murals": [{"kind": "folder", "path": "images"}]},
        split={"validation": 0.2, "test": 0.25, "seed": 3},
        tiles={"scale": 1.0, "stride": 256, "cap": 3},
        lines={"extractor": "strokes"},
        shards={"rows": 8},
    )
    for stage in ("crawl", "catalog", "dedupe", "split", "tiles", "lines", "shards"):
        run_stage(workspace, stage, "murals")
    return workspace


@pytest.fixture
def workspace(seeded_workspace, tmp_path):
    """A private copy of `seeded_workspace`."""
    return shutil.copytree(seeded_workspace, tmp_path / "workspace", ignore=shutil.ignore_patterns("images", "raw"))

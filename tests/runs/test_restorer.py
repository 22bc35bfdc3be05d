"""Only a run of the current workspace may name a script."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import SAMPLES, get_mural, run_mogao, save_image
from safetensors.torch import load_file
from training.jobs import train_small_run, write_custom_model

from mogao.errors import MogaoError
from mogao.images.reader import read_image
from mogao.restoration.scans import restore


def test_custom_model_restores_only_within_its_workspace(dataset, tmp_path):
    run_directory = train_small_run(dataset, tmp_path / "models/murals/custom", model=write_custom_model(tmp_path))
    image = get_mural(0)[:64, :64]
    mask = np.zeros((64, 64), bool)
    mask[20:44, 30:32] = True
    save_image(tmp_path / "image.png", image)
    save_image(tmp_path / "mask.png", mask)
    arguments = "restore", "image.png", "--mask", "mask.png", "--model", "models/murals/custom", "--out", "result.png"

    assert "needs the code in" in run_mogao(*arguments, cwd=tmp_path, fails=True)
    assert not (tmp_path / "result.png").exists()
    (tmp_path / "dvc.yaml").touch()
    run_mogao(*arguments, cwd=tmp_path)

    # The model is one convolution, so its output follows directly from the stored weights.
    weights = load_file(run_directory / "weights.safetensors")
    damaged = torch.tensor(image * ~mask[..., None]).permute(2, 0, 1) / 255
    prediction = torch.conv2d(damaged, weights["layer.weight"], weights["layer.bias"], padding=2)
    expected = 255 * prediction.clamp(0, 1).permute(1, 2, 0).numpy()
    actual = read_image(tmp_path / "result.png")
    assert expected[mask].std() > 5
    assert np.abs(actual[mask] - expected[mask]).max() <= 1
    assert np.array_equal(actual[~mask], image[~mask])


def test_run_outside_workspace_cannot_name_extractor_script(tmp_path):
    run_directory = shutil.copytree(SAMPLES / "run", tmp_path / "run")
    marker = tmp_path / "script-ran"
    (run_directory / "extractor.py").write_text(f"open({str(marker)!r}, 'w')")
    settings = json.loads((run_directory / "settings.json").read_text())
    settings["training"]["extractor"] = f"{run_directory}/extractor.py:extract"
    (run_directory / "settings.json").write_text(json.dumps(settings))
    image_path = save_image(tmp_path / "image.png", get_mural(0)[:64, :64])
    mask_path = save_image(tmp_path / "mask.png", np.eye(64, dtype=bool))

    with pytest.raises(MogaoError, match="within its workspace"):
        restore(image_path, mask_path, tmp_path / "result.png", model=run_directory)
    assert not marker.exists()

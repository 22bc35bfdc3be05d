import os
import random

import pytest
import torch

from mogao.storage.state_dicts import InvalidStateDictError, load_state_dict


def save_legacy_file(value, path):
    torch.save(value, path, _use_new_zipfile_serialization=False)
    return path


def test_legacy_file_loads_like_the_original(tmp_path):
    torch.manual_seed(0)
    expected = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3)).state_dict()
    base = torch.randn(4, 6)
    expected |= {"base": base, "view": base[1:, ::2].T, "half": base.half(), "empty": torch.empty(0, 3)}
    expected["parameter"] = torch.nn.Parameter(torch.randn(2))
    actual = load_state_dict(save_legacy_file(expected, tmp_path / "weights.pth"))
    assert list(actual) == list(expected)
    torch.testing.assert_close(actual, dict(expected), rtol=0, atol=0)


@pytest.mark.parametrize("is_zip_format", [False, True])
def test_code_in_a_file_is_not_executed(tmp_path, is_zip_format):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    torch.save({"weight": Payload()}, tmp_path / "weights.pth", _use_new_zipfile_serialization=is_zip_format)
    with pytest.raises(InvalidStateDictError):
        load_state_dict(tmp_path / "weights.pth")
    assert not (tmp_path / "executed").exists()


def test_truncated_legacy_file_is_rejected(tmp_path):
    content = save_legacy_file({"weight": torch.ones(50)}, tmp_path / "weights.pth").read_bytes()
    for length in [0, len(content) - 1, *random.Random(0).sample(range(len(content)), 50)]:
        (tmp_path / "truncated.pth").write_bytes(content[:length])
        with pytest.raises(InvalidStateDictError):
            load_state_dict(tmp_path / "truncated.pth")

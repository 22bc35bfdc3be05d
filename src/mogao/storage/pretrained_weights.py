"""Locating pretrained weights: a file that the user names, or else one on the Hugging Face hub."""

import os
from pathlib import Path

from mogao.errors import MogaoError


def find_weights(file: Path | None, repository: str, file_name: str, setting: str) -> Path:
    """Return `file`, which is the value of the param `setting`, or else download `file_name` from `repository`."""
    if file:
        if not file.is_file():
            raise MogaoError(f"{setting}: there is no file {file}.")
        return file
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached_path = try_to_load_from_cache(repository, file_name)
    if isinstance(cached_path, str):
        return Path(cached_path)
    try:
        return Path(hf_hub_download(repository, file_name))
    except OSError as error:
        raise MogaoError(
            f"Could not download {file_name} from huggingface.co/{repository} ({type(error).__name__}). "
            f"Download it manually, and set {setting} in params.yaml to its path."
        ) from None

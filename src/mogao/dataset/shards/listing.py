"""Finding a split's shards. Readers import this, and so do not depend on the writer's code."""

from pathlib import Path

from mogao.errors import MogaoError
from mogao.params.splits import Split


def list_shard_files(shards_directory: Path, split: Split) -> list[Path]:
    """Return the shards of `split` in the order of their rows. It is an error if there are none."""
    files = sorted(shards_directory.glob(f"{split}-*.parquet"))
    if not files:
        raise MogaoError(f"{shards_directory} has no {split} shards. Build them with `mogao run dataset`.")
    return files

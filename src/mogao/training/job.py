"""The inputs and outputs of one training. This module does not import torch."""

from dataclasses import dataclass
from pathlib import Path

from mogao.params.lines import LineParams
from mogao.params.masks import MaskParams
from mogao.params.runs import RunParams

TILE_CACHE_SUFFIX = ".tiles"  # of the directory of decoded tiles, beside the checkpoint


@dataclass(frozen=True)
class TrainingJob:
    """One run on one collection.

    Attributes:
        run: The run's params, with the defaults of the `train` section applied.
        line_params: The `lines` section with which the shards were built.
        mask_entries: The `masks` section.
        shards_directory: The collection's shards.
        output_directory: The run directory to write.
        checkpoint_directory: A directory for this run alone, which is deleted when the run completes. Without it, an
            interrupted run starts again.
        cache_directory: The cache for a model's costly targets.
        use_dvclive: Whether to log through DVCLive, to `live/` in the run directory.
        checkpoint_name: The stem of the checkpoint file. It must change with the params, the data and the code.
    """

    run: RunParams
    line_params: LineParams
    mask_entries: dict[str, MaskParams]
    shards_directory: Path
    output_directory: Path
    checkpoint_directory: Path | None = None
    cache_directory: Path | None = None
    use_dvclive: bool = False
    checkpoint_name: str = "checkpoint"

    @property
    def extractor_name(self) -> str:
        """The run's line extractor, which defaults to that of the dataset."""
        return self.run.extractor or self.line_params.extractor

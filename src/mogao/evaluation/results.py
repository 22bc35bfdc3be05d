"""The files that evaluation writes for a run: a directory per mask type, and a table of restored real damage."""

from enum import StrEnum
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from mogao.evaluation.metrics import PER_IMAGE_METRICS

SCORES_FILE = "scores.parquet"
EXAMPLES_FILE = "examples.parquet"
SUMMARY_FILE = "summary.json"
REAL_DAMAGE_FILE = "damaged.parquet"


class ExampleKind(StrEnum):
    """Why a sample is in `EXAMPLES_FILE`. The values are stored in the column `kind`, so they must not change."""

    SAMPLED = "by lot"  # with a fixed seed, regardless of its scores
    WORST = "worst"


_SAMPLE_COLUMNS = {
    "sample": pa.string(),
    "tile_id": pa.string(),
    "group_id": pa.string(),
    "mask_id": pa.string(),
    "bin": pa.int8(),
}
SCORES_SCHEMA = pa.schema(
    {
        **_SAMPLE_COLUMNS,
        "share": pa.float64(),  # the mask ratio
        "clear_border": pa.bool_(),
        **dict.fromkeys(PER_IMAGE_METRICS, pa.float64()),
    }
)
EXAMPLES_SCHEMA = pa.schema(
    {
        **_SAMPLE_COLUMNS,
        "kind": pa.string(),
        "title": pa.string(),
        "credit": pa.string(),
        "psnr": pa.float64(),
        **dict.fromkeys(("original", "mask", "lines", "restored"), pa.binary()),  # PNG files
    }
)
REAL_DAMAGE_SCHEMA = pa.schema({"name": pa.string(), **dict.fromkeys(("damaged", "mask", "restored"), pa.binary())})


class EvaluationSummary(BaseModel):
    """The content of `SUMMARY_FILE`: one run's scores with one mask type."""

    overall: dict[str, float | None]  # by metric
    bins: dict[int, dict[str, float | None]]  # by bin number, then by metric
    network: str | None  # the feature extractor of FID and KID
    seconds: float | None  # the median time to restore one tile; None for external predictions
    device: str | None


def read_evaluation_summary(directory: Path) -> EvaluationSummary:
    """Read the summary from the directory of one run and one mask type."""
    return EvaluationSummary.model_validate_json((directory / SUMMARY_FILE).read_bytes())

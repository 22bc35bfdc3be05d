"""The masks stage."""

from mogao.masks.writer import write_mask_table
from mogao.params.base import read_params
from mogao.params.masks import MaskParams
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths, mask_type: str) -> None:
    """Write one mask type's test masks."""
    write_mask_table(
        mask_type, read_params(MaskParams, "masks", mask_type), output_file=paths.get_masks_file(mask_type)
    )

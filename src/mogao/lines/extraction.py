"""Running a line extractor on a batch of images."""

from functools import cached_property
from typing import Any, override

import numpy as np

from mogao.arrays import Lines, Pixels
from mogao.errors import MogaoError
from mogao.params.lines import LineParams
from mogao.registry import EXTRACTORS


class LineExtractor:
    """Calls the extractor that `params` names, and validates its output.

    An extractor is a function `extract(image)`. If its file sets `NETWORK = True`, it is `extract(images, params)`.
    """

    def __init__(self, params: LineParams) -> None:
        self.params = params
        self.is_network = bool(EXTRACTORS.read_constant(params.extractor, "NETWORK"))

    @cached_property
    def _extract(self) -> Any:
        return EXTRACTORS.load(self.params.extractor)

    @override
    def __getstate__(self) -> dict[str, object]:
        # A function from a user's script cannot be pickled, so each worker loads it again.
        return {"params": self.params, "is_network": self.is_network}

    def __call__(self, images: Pixels) -> Lines:
        """Return (batch, height, width) float32 lines in [0, 1] for (batch, height, width, 3) uint8 images."""
        output = self._extract(images, self.params) if self.is_network else [self._extract(image) for image in images]
        lines = np.asarray(output, np.float32)
        if lines.shape != images.shape[:3] or not 0 <= lines.min() <= lines.max() <= 1:
            raise MogaoError(
                f"The line extractor {self.params.extractor} must return an array of shape {images.shape[1:3]} with "
                f"values from 0 to 1, where 1 is a line. It returned shape {lines.shape[1:]} with values from "
                f"{lines.min()} to {lines.max()}."
            )
        return lines

"""A model's inputs besides the damaged image and its mask. Only this module distinguishes the two tracks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from mogao.arrays import Array, Lines, Mask, Pixels
from mogao.baselines.interpolation.push_pull import inpaint_push_pull
from mogao.baselines.patch_search.exemplar_inpainting import Repeats, find_repeats
from mogao.lines.edges import detect_canny_edges
from mogao.lines.extraction import LineExtractor
from mogao.params.lines import LineParams
from mogao.params.models import ModelCard
from mogao.params.runs import RunParams, Track

HOLE_MARGIN = 3  # px; a line this close to a hole may come from the smooth fill instead of the image
HOLE_MARGIN_KERNEL = np.ones((2 * HOLE_MARGIN + 1, 2 * HOLE_MARGIN + 1), np.uint8)


class RepeatFeatures[T](NamedTuple):
    """The components of the `repeat` baseline's fill, on the image scale of 0 to 1.

    Arrays are (batch, height, width, channels), and tensors are (batch, channels, height, width). The order of the
    fields is the order of the channels that a user's model receives.

    Attributes:
        smooth: 3 channels. A smooth fill inside the hole, and the image outside it.
        detail: 3 channels, signed. The detail that shifted and mirrored copies of the image add.
        weave: 1 channel, signed. The periodic texture that the image's spectrum adds.
        grain: 1 channel, signed. The finest texture of the best copy.
        confidence: 1 channel. How well the copies predict the known pixels nearby.
    """

    smooth: T
    detail: T
    weave: T
    grain: T
    confidence: T


def stack_repeat_features(results: Iterable[Repeats]) -> RepeatFeatures[Array]:
    """Return one batch from the results of the repeat search, which are in 8-bit levels."""
    results = list(results)
    return RepeatFeatures(
        smooth=np.stack([result.smooth for result in results]) / 255,
        detail=np.stack([result.detail for result in results]) / 255,
        weave=np.stack([result.weave for result in results])[..., None] / 255,
        grain=np.stack([result.grain for result in results])[..., None] / 255,
        confidence=np.stack([result.match_confidence for result in results])[..., None],
    )


class Conditioning[T](NamedTuple):
    """The conditioning of a batch, as NumPy arrays or as tensors.

    Attributes:
        lines: In [0, 1], and all 0 for a model that takes none. An array is (batch, height, width), and a tensor is
            (batch, 1, height, width).
        repeats: None unless the model's card sets `repeats`.
    """

    lines: T
    repeats: RepeatFeatures[T] | None = None

    def list_arrays(self) -> list[T]:
        """Return the lines, followed by the repeat features if there are any."""
        return [self.lines, *(self.repeats or ())]

    def map_arrays[Result](self, function: Callable[[T], Result]) -> Conditioning[Result]:
        """Return the same structure, with `function` applied to each array."""
        if self.repeats is None:
            return Conditioning(function(self.lines))
        return Conditioning(function(self.lines), RepeatFeatures(*map(function, self.repeats)))


@dataclass(frozen=True)
class ConditioningBuilder:
    """Builds the conditioning that a run's model and track call for.

    Attributes:
        track: Whether the lines come from the known pixels (blind) or from the intact image (oracle).
        extractor: Set for a model that takes a line drawing.
        edge_sigma: Set for a model that takes Canny edges, in px. With neither this nor `extractor`, the lines are 0.
        uses_stored_lines: Whether the oracle lines are read from the shards instead of being extracted.
        uses_repeats: Whether the repeat search runs too.
    """

    track: Track = "blind"
    extractor: LineExtractor | None = None
    edge_sigma: float | None = None
    uses_stored_lines: bool = False
    uses_repeats: bool = False

    @classmethod
    def from_run(cls, run: RunParams, line_params: LineParams) -> Self:
        """Create the builder for training and evaluating `run`, on shards that were built with `line_params`."""
        if not run.has_weights:
            return cls(run.track)
        if run.card.lines != "drawing":
            return cls.from_card(run.track, run.card)
        repeats_dataset_extractor = run.extractor == line_params.extractor and not line_params.drawings
        matches_shards = run.extractor is None or repeats_dataset_extractor
        if not matches_shards:
            line_params = line_params.model_copy(update={"extractor": run.extractor})
        return cls(
            run.track,
            LineExtractor(line_params),
            uses_stored_lines=matches_shards and run.track == "oracle",
            uses_repeats=run.card.repeats,
        )

    @classmethod
    def from_card(cls, track: Track, card: ModelCard) -> Self:
        """Create the builder for a model that takes Canny edges or no lines, and so needs no extractor."""
        edge_sigma = card.edge_sigma if card.lines == "edges" else None
        return cls(track, edge_sigma=edge_sigma, uses_repeats=card.repeats)

    @property
    def uses_network(self) -> bool:
        """Whether each batch passes through an extractor that is a neural network."""
        return self.extractor is not None and self.extractor.is_network and not self.uses_stored_lines

    def __call__(self, images: Pixels, masks: Mask, stored_lines: Lines | None = None) -> Conditioning[Array]:
        """Return the conditioning of a batch of intact images. `stored_lines` are their lines in the shards."""
        if self.track == "blind":
            lines = self.extract_blind_lines(images, masks)
        elif self.uses_stored_lines and stored_lines is not None:
            lines = stored_lines
        else:
            lines = self.extract_oracle_lines(images)
        if not self.uses_repeats:
            return Conditioning(lines)
        return Conditioning(lines, stack_repeat_features(map(find_repeats, images, masks, strict=True)))

    def extract_oracle_lines(self, images: Pixels) -> Lines:
        """Return the (batch, height, width) lines of the whole images, including the pixels under any mask."""
        if self.extractor is not None:
            return self.extractor(images)
        return self.extract_blind_lines(images, np.zeros(images.shape[:3], bool))

    def extract_blind_lines(self, images: Pixels, masks: Mask) -> Lines:
        """Return (batch, height, width) lines that depend on the known pixels only."""
        samples = list(zip(images, masks, strict=True))
        if self.extractor is not None:
            # The holes are filled smoothly, so that the extractor does not draw their boundaries.
            filled_images = np.stack([inpaint_push_pull(image, mask) for image, mask in samples])
            dilated_masks = np.stack([cv2.dilate(mask.astype(np.uint8), HOLE_MARGIN_KERNEL) for mask in masks])
            return self.extractor(filled_images) * (dilated_masks == 0)
        if self.edge_sigma is not None:
            return np.stack([detect_canny_edges(image, self.edge_sigma, mask) for image, mask in samples])
        return np.zeros(masks.shape, np.float32)

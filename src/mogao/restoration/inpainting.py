"""Inpainting an open scan of any size, region by region, with any baseline or trained model."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from mogao.arrays import TILE_SIZE, Array, Lines, Mask, Pixels
from mogao.baselines.interpolation.anisotropic_diffusion import compute_hole_depth
from mogao.baselines.patch_search.exemplar_inpainting import Repeats, compute_confidence, find_repeats
from mogao.execution.console import show_progress
from mogao.execution.workers import get_worker_count
from mogao.images.drawings import convert_to_lines
from mogao.images.editable_image import EditableImage
from mogao.lines.conditioning import Conditioning, stack_repeat_features
from mogao.restoration.downsampled_image import DownsampledImage
from mogao.restoration.regions import (
    MAX_HOLE_DEPTH,
    MIN_CONTEXT,
    OVERLAP,
    Box,
    InpaintingRegion,
    RegionPlanner,
    get_box_shape,
)
from mogao.runs.restorer import Restorer

WINDOW_STRIDE = TILE_SIZE * 3 // 4  # px between the sliding windows of a network that takes only tiles
MIN_WINDOW_CONTEXT = TILE_SIZE // 2  # px, so that a small hole lies in the middle of a window
MAX_WINDOW_HOLE_DEPTH = 72  # px; such a network is not trained on deeper pixels, so the repeat search fills those
FALLBACK_WEIGHT = 1e-6  # of the input pixels, which remain where no window is inpainted
MIN_SCAN_SEARCH_DEPTH = 6  # px; a shallower hole does not justify searching the whole scan
MAX_THREAD_COUNT = 4  # each may use 0.5 GB

# Called after each region with its box in the scan, the mask of its filled pixels, and their confidence in [0, 1].
type RegionCallback = Callable[[Box, Mask, Array], None]


class _RegionFill(NamedTuple):
    """A region's result, over its `output_box`."""

    pixels: Array  # (height, width, 3), in 8-bit levels
    confidence: Array | None


def inpaint_scan(
    restorer: Restorer,
    image: EditableImage,
    mask: Mask,
    drawing: Pixels | None,
    on_region_filled: RegionCallback | None,
) -> None:
    """Fill the pixels of `image` under `mask`, in place. `drawing` is the user's RGB sketch, dark on white."""
    inpainter = _RegionInpainter(restorer, image, mask, drawing, reports_confidence=on_region_filled is not None)
    regions = inpainter.plan_regions()
    is_sequential = inpainter.uses_windows or len(regions) < 2
    thread_count = 1 if is_sequential else min(MAX_THREAD_COUNT, get_worker_count())
    pool = Parallel(thread_count, backend="threading", return_as="generator")
    fills = pool(delayed(inpainter.inpaint_region)(region) for region in regions)

    for region, fill in zip(regions, show_progress(fills, "Restoring", len(regions)), strict=True):
        holes = region.select_holes(mask)
        opacity = region.compute_opacity()[..., None]
        blended = opacity * fill.pixels + (1 - opacity) * image.read_srgb(region.output_box)
        image.write_srgb(region.output_box, holes, np.rint(blended).astype(np.uint8))
        if on_region_filled:
            on_region_filled(region.output_box, holes, fill.confidence)


class _RegionInpainter:
    """Computes the fill of each region of one scan. A fill depends on known pixels only, so threads can share it."""

    def __init__(
        self, restorer: Restorer, image: EditableImage, mask: Mask, drawing: Pixels | None, *, reports_confidence: bool
    ) -> None:
        self.uses_windows = restorer.is_network and not restorer.card.repeats  # the other models take any size
        self._restorer = restorer
        self._image = image
        self._mask = mask
        self._drawing = drawing
        self._reports_confidence = reports_confidence
        self._planner = RegionPlanner(mask)
        self._downsampled = DownsampledImage(image, mask)

    def plan_regions(self) -> list[InpaintingRegion]:
        return list(self._planner.plan_regions(MIN_WINDOW_CONTEXT if self.uses_windows else MIN_CONTEXT))

    def inpaint_region(self, region: InpaintingRegion) -> _RegionFill:
        box = region.context_box
        pixels = self._image.read_srgb(box)
        mask = np.ascontiguousarray(self._mask[box])

        # The middle of a very large hole comes from the downsampled scan, and the model treats it as known.
        is_core = self._find_hole_cores(region)
        coarse_fill = self._downsampled.upsample_fill(box) if is_core.any() else None
        if coarse_fill is not None:
            pixels = np.where(is_core[..., None], coarse_fill, pixels)
            mask = mask & ~is_core

        repeats = self._find_repeats(region, pixels, mask) if self._restorer.card.repeats else None
        sketch = None if self._drawing is None else convert_to_lines(self._drawing[box])
        if self.uses_windows:
            filled = self._inpaint_windows(region, pixels, mask, sketch)
        else:
            filled = self._inpaint_whole(pixels, mask, sketch, repeats)

        if coarse_fill is not None:
            fine_weight = np.minimum(compute_hole_depth(~is_core) / OVERLAP, 1)[..., None]
            filled = fine_weight * filled + (1 - fine_weight) * coarse_fill
        output = region.output_within_context
        if not self._reports_confidence:
            return _RegionFill(filled[output], None)
        match_confidence = None if repeats is None else repeats.match_confidence * ~is_core
        return _RegionFill(filled[output], compute_confidence(self._mask[box], match_confidence)[output])

    def _find_hole_cores(self, region: InpaintingRegion) -> Mask:
        """Return the pixels of the context box that are deeper than `MAX_HOLE_DEPTH`, if the region is near any."""
        if region.hole_depth <= MAX_HOLE_DEPTH - OVERLAP:
            return np.zeros(get_box_shape(region.context_box), bool)
        return self._planner.get_depths(region.context_box) > MAX_HOLE_DEPTH

    def _find_repeats(self, region: InpaintingRegion, pixels: Pixels, mask: Mask) -> Repeats:
        if region.hole_depth < MIN_SCAN_SEARCH_DEPTH:
            return find_repeats(pixels, mask)
        return find_repeats(pixels, mask, self._downsampled.find_similar_patches(region.context_box))

    def _inpaint_whole(self, pixels: Pixels, mask: Mask, sketch: Lines | None, repeats: Repeats | None) -> Pixels:
        if self._restorer.is_network:
            return self._run_network(pixels, mask, sketch, repeats)
        if repeats is not None:
            return repeats.compose_image()
        return self._restorer(pixels[None], mask[None])[0]

    def _inpaint_windows(self, region: InpaintingRegion, pixels: Pixels, mask: Mask, sketch: Lines | None) -> Pixels:
        """Run the network on overlapping tile-sized windows, and blend its outputs."""
        height, width = mask.shape
        network_mask = mask & (compute_hole_depth(mask) <= MAX_WINDOW_HOLE_DEPTH)
        has_deep_pixels = (mask & ~network_mask).any()
        if has_deep_pixels:
            pixels = self._find_repeats(region, pixels, mask).compose_image()
        else:
            pixels = pixels * ~mask[..., None]
        is_needed = np.zeros_like(network_mask)
        is_needed[region.output_within_context] = network_mask[region.output_within_context]

        pixels, network_mask, is_needed = map(_pad_to_tile_size, (pixels, network_mask, is_needed))
        sketch = None if sketch is None else _pad_to_tile_size(sketch)
        window_weights = _compute_window_weights()
        weighted_sum = pixels * np.float32(FALLBACK_WEIGHT)
        weight_sum = np.full((*network_mask.shape, 1), FALLBACK_WEIGHT, np.float32)
        for window in _list_windows(*network_mask.shape):
            if not is_needed[window].any():
                continue
            window_sketch = None if sketch is None else sketch[window]
            prediction = self._run_network(pixels[window], network_mask[window], window_sketch, repeats=None)
            weighted_sum[window] += window_weights * prediction
            weight_sum[window] += window_weights
        return np.rint(weighted_sum / weight_sum).astype(np.uint8)[:height, :width]

    def _run_network(self, pixels: Pixels, mask: Mask, sketch: Lines | None, repeats: Repeats | None) -> Pixels:
        lines = self._restorer.conditioning_builder.extract_blind_lines(pixels[None], mask[None])
        if sketch is not None:
            lines = np.maximum(lines, sketch)  # so the user needs to draw only the missing lines
        repeat_features = None if repeats is None else stack_repeat_features([repeats])
        return self._restorer(pixels[None], mask[None], Conditioning(lines, repeat_features))[0]


def _pad_to_tile_size(values: Array) -> Array:
    height, width = values.shape[:2]
    padding = [(0, max(0, TILE_SIZE - height)), (0, max(0, TILE_SIZE - width)), (0, 0)]
    return np.pad(values, padding[: values.ndim], "symmetric")


def _compute_window_weights() -> Array:
    """Return (TILE_SIZE, TILE_SIZE, 1) blending weights, which fall linearly from the centre to the border."""
    ramp = np.minimum(np.arange(1, TILE_SIZE + 1), np.arange(TILE_SIZE, 0, -1)).astype(np.float32)
    return np.outer(ramp, ramp)[..., None]


def _list_windows(height: int, width: int) -> list[Box]:
    tops, lefts = ([*range(0, length - TILE_SIZE, WINDOW_STRIDE), length - TILE_SIZE] for length in (height, width))
    return [(slice(top, top + TILE_SIZE), slice(left, left + TILE_SIZE)) for top, left in product(tops, lefts)]

"""Interpolation that continues lines into a hole: push-pull, then diffusion along the isophotes."""

import math

import cv2
import numpy as np

from mogao.arrays import Array, Mask
from mogao.baselines.interpolation.push_pull import interpolate_holes

GREY_WEIGHTS = np.array([[0.3, 0.5, 0.2]], np.float32)  # of R, G and B
BLUR_DOWNSAMPLING = 4  # the factor by which `approximate_gaussian_blur` reduces each side

GRADIENT_SIGMA = 1.0  # px, of the blur before differentiation
SOBEL_SCALE = 1 / 8  # gives gradients in grey levels per px
HOLE_GRADIENT_WEIGHT = 0.5  # gradients inside a hole come from the initial fill, so they count less
STRUCTURE_TENSOR_SIGMA = 9.0  # px
ENERGY_FLOOR = 1  # (grey levels per px)², so that flat regions have no coherence
HALF_WEIGHT_COHERENCE = 0.06  # the squared coherence at which directional and isotropic smoothing weigh the same

ITERATION_COUNT = 16
STEP_PER_DEPTH = 0.95  # a step stays just inside the hole
MIN_STEP, MAX_STEP = 1, 10.0  # px
ISOTROPIC_KERNEL_SIZE = (7, 7)  # px
ISOTROPIC_SIGMA = 1.3  # px


def convert_to_grey(pixels: Array) -> Array:
    """Convert float32 RGB, (height, width, 3), to (height, width) on the same scale."""
    return cv2.transform(pixels, GREY_WEIGHTS)


def approximate_gaussian_blur(values: Array, sigma: float) -> Array:
    """Blur an image at reduced resolution, which is fast, and accurate for a `sigma` of at least 8 px."""
    height, width = values.shape[:2]
    reduced_size = math.ceil(width / BLUR_DOWNSAMPLING), math.ceil(height / BLUR_DOWNSAMPLING)
    reduced = cv2.resize(values, reduced_size, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(reduced, (0, 0), sigma / BLUR_DOWNSAMPLING), (width, height))


def compute_hole_depth(mask: Mask) -> Array:
    """Return each pixel's approximate distance to the nearest known pixel, in px, as float32."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)


class AnisotropicDiffusion:
    """A linear operator that fills one mask's holes along the isophotes of one image.

    All images are float32 RGB in grey levels, (height, width, 3). Their values under the mask are ignored.

    Attributes:
        filled_image: The result for the image from which the directions were estimated.
    """

    def __init__(self, image: Array, mask: Mask) -> None:
        self._mask = mask
        initial_fill = interpolate_holes(image, mask)
        gradient_angle, squared_coherence = _estimate_orientation(initial_fill, mask)
        self._directional_weight = squared_coherence / (squared_coherence + HALF_WEIGHT_COHERENCE)

        step_length = np.clip(STEP_PER_DEPTH * compute_hole_depth(mask), MIN_STEP, MAX_STEP)
        normal_x, normal_y = cv2.polarToCart(step_length, gradient_angle)
        rows = np.arange(mask.shape[0], dtype=np.float32)[:, None]
        columns = np.arange(mask.shape[1], dtype=np.float32)
        # The (x, y) maps for cv2.remap. An isophote is perpendicular to the gradient.
        self._forward_map = columns - normal_y, rows + normal_x
        self._backward_map = columns + normal_y, rows - normal_x
        self.filled_image = self._run_diffusion(initial_fill)

    def fill_holes(self, image: Array) -> Array:
        """Fill another image with the same mask and the same directions."""
        return self._run_diffusion(interpolate_holes(image, self._mask))

    def _run_diffusion(self, initial_fill: Array) -> Array:
        filled = cv2.cvtColor(initial_fill, cv2.COLOR_RGB2RGBA)  # OpenCV remaps four channels twice as fast as three
        isotropic_weight = 1 - self._directional_weight
        for _ in range(ITERATION_COUNT):
            forward = cv2.remap(filled, *self._forward_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            backward = cv2.remap(filled, *self._backward_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            directional = cv2.addWeighted(forward, 0.5, backward, 0.5, 0)
            isotropic = cv2.GaussianBlur(filled, ISOTROPIC_KERNEL_SIZE, ISOTROPIC_SIGMA)
            smoothed = cv2.blendLinear(directional, isotropic, self._directional_weight, isotropic_weight)
            cv2.copyTo(smoothed, self._mask.view(np.uint8), filled)
        return cv2.cvtColor(filled, cv2.COLOR_RGBA2RGB)


def _estimate_orientation(image: Array, mask: Mask) -> tuple[Array, Array]:
    """Return the structure tensor's dominant gradient angle in radians, and its squared coherence in [0, 1)."""
    grey = cv2.GaussianBlur(convert_to_grey(image), (0, 0), GRADIENT_SIGMA)
    weight = np.where(mask, np.float32(HOLE_GRADIENT_WEIGHT), np.float32(1))
    dx = weight * cv2.Sobel(grey, -1, 1, 0, scale=SOBEL_SCALE)
    dy = weight * cv2.Sobel(grey, -1, 0, 1, scale=SOBEL_SCALE)
    # With doubled angles, opposite gradients reinforce each other instead of cancelling.
    cosine = approximate_gaussian_blur(dx * dx - dy * dy, STRUCTURE_TENSOR_SIGMA)
    sine = approximate_gaussian_blur(2 * dx * dy, STRUCTURE_TENSOR_SIGMA)
    energy = approximate_gaussian_blur(dx * dx + dy * dy, STRUCTURE_TENSOR_SIGMA)
    squared_coherence = (cosine * cosine + sine * sine) / (energy + ENERGY_FLOOR) ** 2
    return cv2.phase(cosine, sine) / 2, squared_coherence

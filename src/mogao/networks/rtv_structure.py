"""Texture removal by relative total variation (RTV; Xu et al. 2012), which gives MEDFE its structure target."""

import cv2
import numpy as np
from scipy.linalg import solveh_banded

from mogao.arrays import Array

SMOOTHING_WEIGHT = 0.015  # the paper's λ
MIN_GRADIENT = 0.001  # the paper's sharpness, for values in [0, 1]
ITERATION_BLURS = ((3.0, 15), (1.5, 9), (0.75, 5))  # the Gaussian's sigma and kernel size in px, per iteration


def compute_rtv_structure(image: Array) -> Array:
    """Return `image` without its texture. Both are (height, width, 3) floats in [0, 1].

    Each iteration solves (Id + λ/2·(∂xᵀ wx ∂x + ∂yᵀ wy ∂y))·S = image, with weights from the previous S.
    """
    structure = image
    for sigma, kernel_size in ITERATION_BLURS:
        magnitude = np.hypot(*_compute_forward_differences(structure)).mean(2)
        inverse_magnitude = 1 / np.maximum(magnitude, MIN_GRADIENT)
        blurred = cv2.GaussianBlur(structure, (kernel_size, kernel_size), sigma, borderType=cv2.BORDER_CONSTANT)
        weights_y, weights_x = (
            SMOOTHING_WEIGHT / 2 * inverse_magnitude / np.maximum(np.abs(differences).mean(2), MIN_GRADIENT)
            for differences in _compute_forward_differences(blurred)
        )
        weights_y[-1] = 0
        weights_x[:, -1] = 0
        structure = _solve_weighted_least_squares(image, weights_y, weights_x)
    return structure


def _compute_forward_differences(image: Array) -> tuple[Array, Array]:
    """Return the vertical and the horizontal differences, which are zero in the last row and column respectively."""
    return np.diff(image, axis=0, append=image[-1:]), np.diff(image, axis=1, append=image[:, -1:])


def _solve_weighted_least_squares(image: Array, weights_y: Array, weights_x: Array) -> Array:
    """Minimize the squared distance to `image` plus the weighted squared differences, exactly, as a banded system."""
    width = image.shape[1]
    weights_y, weights_x = weights_y.ravel(), weights_x.ravel()
    bands = np.zeros((width + 1, len(weights_y)), order="F")  # the diagonal, then the subdiagonals
    bands[0] = 1 + weights_y + weights_x + np.roll(weights_y, width) + np.roll(weights_x, 1)
    bands[1] = -weights_x
    bands[width] = -weights_y
    solution = solveh_banded(bands, image.reshape(-1, 3), lower=True, overwrite_ab=True, check_finite=False)
    return np.ascontiguousarray(solution).reshape(image.shape)

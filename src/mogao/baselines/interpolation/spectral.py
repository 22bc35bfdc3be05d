"""Continuation of a weave into a hole. Threads keep their spacing, but drift too much for any shifted copy to fit.

The surface is modelled as Gaussian noise with the image's own power spectrum. The most likely fill minimizes the
energy weighted by the inverse of that spectrum, and conjugate gradients approach it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from mogao.arrays import Array, Mask

WINDOW_SIZE = 128  # px, over which a spectrum is measured
MIN_PADDING = 8  # px of reflection around the image, because the Fourier transform wraps around
POWER_FLOOR = 1  # keeps the logarithm finite in flat windows
ITERATION_COUNT = 16
CORRECTION_STRENGTH = 0.9
EPSILON = 1e-20


def compute_weave_correction(grey: Array, mask: Mask) -> Array:
    """Return what to add to a grey image whose holes hold an initial fill.

    `grey` and the result are float32 in grey levels, (height, width). The result is zero outside the holes.
    """
    padding = [_compute_padding(side) for side in mask.shape]
    padded = np.pad(grey, padding, "reflect")
    holes = np.pad(mask, padding).astype(np.float32)
    inverse_power = _estimate_inverse_power(padded)

    def compute_gradient(values: Array) -> Array:
        """Return the gradient of the weighted energy with respect to the hole pixels. It is linear in `values`."""
        return fft.irfft2(inverse_power * fft.rfft2(values), holes.shape) * holes

    correction = np.zeros_like(holes)
    residual = -compute_gradient(padded - padded.mean())
    direction = residual
    for _ in range(ITERATION_COUNT):
        curvature = compute_gradient(direction)
        squared_residual = np.square(residual).sum() + EPSILON
        step_size = squared_residual / ((direction * curvature).sum() + EPSILON)
        correction = correction + step_size * direction
        residual = residual - step_size * curvature
        direction = residual + np.square(residual).sum() / squared_residual * direction

    height, width = mask.shape
    return CORRECTION_STRENGTH * correction[MIN_PADDING : MIN_PADDING + height, MIN_PADDING : MIN_PADDING + width]


def _compute_padding(side: int) -> tuple[int, int]:
    """Return the padding before and after one axis, so that it holds a window and has a fast FFT length."""
    padded_side = fft.next_fast_len(max(side + 2 * MIN_PADDING, WINDOW_SIZE), real=True)
    return MIN_PADDING, padded_side - side - MIN_PADDING


def _estimate_inverse_power(grey: Array) -> Array:
    """Return the inverse of the typical power at each frequency of `rfft2(grey)`, up to a constant factor."""
    sine_window = np.sin((np.arange(WINDOW_SIZE, dtype=np.float32) + 0.5) * np.float32(np.pi / WINDOW_SIZE))
    stride = WINDOW_SIZE // 2
    windows = sliding_window_view(grey, (WINDOW_SIZE, WINDOW_SIZE))[::stride, ::stride]
    spectra = fft.rfft2(windows * np.outer(sine_window, sine_window))
    log_power = np.log(spectra.real**2 + spectra.imag**2 + POWER_FLOOR)
    power = np.exp(log_power.mean(axis=(0, 1)))  # the geometric mean over the windows

    # A spatial kernel carries the weights to the image's size. Its taper is an autocorrelation, so none turns negative.
    half_window = sine_window[::2]
    taper = np.correlate(half_window, half_window, "full") / np.square(half_window).sum()
    kernel = fft.fftshift(fft.irfft2(power.min() / power))[1:, 1:] * np.outer(taper, taper)
    return np.abs(fft.rfft2(kernel, grey.shape))

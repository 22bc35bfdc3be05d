"""Interpolation of holes from the known pixels, without copying patches."""

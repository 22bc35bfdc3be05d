"""Leak-free inpainting datasets, restorers and reports for murals and ancient silk."""

__version__ = "0.3.0"

"""Synthetic images, and the loopback IIIF server from which the demo crawls them.

An image is defined by its seed and by the order of the random draws. Changing that order changes the demo dataset.
"""

"""Inpainting methods without weights. Each file is one baseline, found by its name, with a function `fill_holes`."""

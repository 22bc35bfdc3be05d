"""Grouping images, selecting their tiles, and assigning whole groups to the splits."""

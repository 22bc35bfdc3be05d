"""One file per model, each with a literal `CARD` and a class `Recipe`.

Channel counts in these files are the published ones, which a run's `width` multiplies.
"""

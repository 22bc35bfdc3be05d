"""The built-in mask types. Each file defines a function `draw` and the `BINS` that it can fill.

`draw` returns a boolean tile. Its argument `share` is the target mask ratio, which it need not reach exactly.
A constant named `*_RANGE` holds the bounds of a uniform distribution; for a count, the upper bound is exclusive.
A constant named `*_GROWTH` is multiplied by the mask ratio and added to the constant of the same name.
"""

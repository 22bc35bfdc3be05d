"""Where and how work runs: the parallel map, Dask, devices, seeds and logging."""

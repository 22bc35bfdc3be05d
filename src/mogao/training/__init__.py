"""Training a run: the loop, the optimization step, checkpoints, validation and data parallelism."""

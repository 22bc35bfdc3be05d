"""A run's files, and loading a run for inference."""

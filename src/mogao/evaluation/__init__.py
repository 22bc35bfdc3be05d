"""Image quality metrics, and the evaluation of a run on the test split."""

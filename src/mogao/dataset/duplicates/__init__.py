"""Finding images that show the same surface: feature extraction, candidate search and overlap verification."""

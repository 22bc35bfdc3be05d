"""Inpainting with detail that is copied from repeats and mirror images elsewhere in the same image."""

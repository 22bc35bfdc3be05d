"""The pages of `mogao web` for screening, restoring and user studies, and their loopback server."""

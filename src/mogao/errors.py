"""Errors that a user can fix."""


class MogaoError(Exception):
    """An error that is shown without a traceback, so its message must name the cause and what to change."""

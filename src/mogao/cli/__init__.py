"""The `mogao` command."""

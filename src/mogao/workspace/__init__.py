"""Creating, upgrading, running and releasing a workspace."""

"""Migrations of workspaces that earlier releases created."""

"""Atomic writes, hashing, records, tables and weight files."""

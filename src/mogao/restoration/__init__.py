"""Restoring whole scans: reading the damage mask, planning regions, inpainting them and writing the output files."""

"""The HTML report, its tables and figures as separate files, and its metrics as JSON."""

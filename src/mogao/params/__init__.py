"""Typed params. A stage imports only its section's module, so that an edit to another module does not rerun it."""

"""The only code that decodes or encodes image files."""

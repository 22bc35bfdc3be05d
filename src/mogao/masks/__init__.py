"""Generation and loading of masks. True, 1 or white is the hole."""

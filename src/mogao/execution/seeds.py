"""Randomness that follows from a sample's identity, never from global state or worker order."""

import hashlib

import numpy as np

SEED_BYTES = 8


def derive_seed(*identity: object) -> int:
    """Return a uniform 64-bit hash of `identity`. Sorting by it is a shuffle that new items do not disturb."""
    text = "\0".join(map(str, identity))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:SEED_BYTES])


def create_rng(*identity: object) -> np.random.Generator:
    """Return a random number generator that is seeded with `derive_seed(*identity)`."""
    return np.random.default_rng(derive_seed(*identity))

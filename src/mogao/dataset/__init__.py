"""Building a dataset from raw images: screening, duplicate search, splitting, and shards with their loader."""

"""Writing tiles and their line drawings to Parquet shards, and reading and exporting the shards."""

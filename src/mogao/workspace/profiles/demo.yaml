# The demo is params.yaml itself.

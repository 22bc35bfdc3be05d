"""One module per kind of network source, each with a class `Spider`. The module's name is the source's `kind`."""

"""The files that a compilation gives."""

"""Model files to graphs. Everything is validated here, so later stages can trust a graph."""

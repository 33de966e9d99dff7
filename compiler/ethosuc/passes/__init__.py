"""Graph to graph: rewrites that keep every output bit and leave less for the CPU."""

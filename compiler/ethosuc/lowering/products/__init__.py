"""Products of computed matrices, and reductions along axes."""

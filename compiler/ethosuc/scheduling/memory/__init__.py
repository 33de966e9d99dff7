"""An address for every buffer that a run of groups needs."""

"""Every step of every graph on one time axis, with the buffers that each one touches."""

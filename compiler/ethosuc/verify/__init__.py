"""Whole compiled models in the simulator, against a reference interpreter."""

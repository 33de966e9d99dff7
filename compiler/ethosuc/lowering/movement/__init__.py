"""Primitives for the copies, transpositions and resamplings that no view can express."""

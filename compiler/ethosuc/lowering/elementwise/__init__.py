"""Primitives that work element by element, and the calculations that are made of them."""

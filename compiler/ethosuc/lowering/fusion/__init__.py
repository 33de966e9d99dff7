"""Merges the steps of one job into fewer that give exactly the same results."""

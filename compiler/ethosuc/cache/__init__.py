"""Outputs stored under a hash of everything that decides them."""

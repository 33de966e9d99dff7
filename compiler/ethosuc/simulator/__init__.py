"""Runs command streams without a board, and refuses what silicon would get wrong."""

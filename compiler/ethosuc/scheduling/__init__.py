"""From lowered programs to command streams: what runs when, in which tiles, and at which address.

The folders are the steps, and each imports only those before it: `timeline`, `groups`, `search`,
`memory`, `weights` and `commands`. `schedule.py` is the entry.
"""

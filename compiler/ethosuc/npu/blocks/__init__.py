"""The search for each operation's block."""

"""The Ethos-U55 and U65."""

"""Reads weight streams back into arrays. It shares no code with the encoder that it checks."""

"""The arithmetic of decoded steps, a whole operation at a time."""

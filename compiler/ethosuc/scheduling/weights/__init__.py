"""How weights are divided and encoded, and when they are copied to SRAM."""

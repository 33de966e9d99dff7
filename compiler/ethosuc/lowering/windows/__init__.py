"""Convolutions and pools of any size, rewritten until the hardware can run them."""

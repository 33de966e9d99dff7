"""A compiled model, whichever compiler made its streams, and the limits that it must meet."""

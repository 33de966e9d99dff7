"""Accelerators, memory systems and the ini reader, resolved into one frozen `Target`."""

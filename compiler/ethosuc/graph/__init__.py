"""The typed, immutable graph that front ends produce, and its text form."""

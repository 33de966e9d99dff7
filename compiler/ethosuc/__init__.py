"""A compiler from TFLite and TOSA models to C for Arm Ethos-U NPUs."""

__version__ = "0.1.0"

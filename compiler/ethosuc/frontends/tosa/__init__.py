"""TOSA 1.0 FlatBuffers: the integer profile, with the int4, int16 and double-round extensions."""

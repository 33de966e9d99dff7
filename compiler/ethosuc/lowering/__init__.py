"""Turns operators into the NPU's few primitives."""

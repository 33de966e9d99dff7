"""Decides for each operator between the NPU and the CPU, and says why."""

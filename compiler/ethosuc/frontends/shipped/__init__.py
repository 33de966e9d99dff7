"""Readers of compiled files that are not TFLite: Vela's raw format, and ExecuTorch's programs."""

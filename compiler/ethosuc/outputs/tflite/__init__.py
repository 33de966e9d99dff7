"""Writing TFLite files."""

from ethosuc.outputs.tflite.writer import write_model

__all__ = ["write_model"]

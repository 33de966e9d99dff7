"""From a stream's words to steps, refusing register values that the hardware does not allow."""

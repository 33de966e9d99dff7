"""What TFLite's quantised operators compute. Lowerings and C kernels both ask here."""

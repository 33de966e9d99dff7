"""A module for each family of operators: when the NPU runs them, and then how they are lowered."""

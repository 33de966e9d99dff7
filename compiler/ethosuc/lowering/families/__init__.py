"""How each operator is made from primitives. Each module gives `LOWERINGS`."""

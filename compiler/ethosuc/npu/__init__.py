"""What the NPUs can do, and one back end for each generation.

Earlier stages know only `primitives`, `commands` and `generation`. Behind those, everything works
on a `matrix` of register values: `blocks` and `emission` fill one in, and `cycles` costs it. Each
generation's folder supplies what `hardware` asks for.
"""

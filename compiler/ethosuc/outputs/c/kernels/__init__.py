"""CPU operators as C.

A kernel is a Python function from an operator to the body of a C function, with the operator's
shapes and scales written in as constants. The body calls its operands `in0`, `in1`, ... and `out0`,
`out1`, ...; those that it mentions become the function's parameters.
"""

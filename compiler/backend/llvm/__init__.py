"""What knows LLVM and no particular target.

builder     LLVM text, written with Python's operators
arithmetic  NumPy's elementwise functions as instructions; `maths/` has `exp` and its kind
scalars     the base of every emitter: values, sizes and elementwise ops; `overflow` checks them
engine      from text to machine code; `pieces` cuts a long text up first
locations   which binding each line of code is for
"""

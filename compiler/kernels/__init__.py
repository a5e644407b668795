"""Tensor-expression kernels: arrays defined element by element, in the same IR as the rest.

ops        `compute`, `scatter` and `load`
build      emitting them from Python functions of the indices
evaluate   their reference meaning
integers   whether their Python ints can overflow, or be divided by zero
inverse    which points read a given element, for gradients
"""

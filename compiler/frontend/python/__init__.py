"""The interpreter. Start with `statements`, `expressions` and `calls`.

objects, attributes, subscripts, builtins  Python's protocols
library_calls, oversight, value_guards     code that is run and not interpreted
"""

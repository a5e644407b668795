"""Arrays that behave as NumPy's do, over the immutable values of the IR.

arrays, views, writes  their memory, and who shares it
operations, promotion  a call of NumPy, and its dtype
weak_paths, mixed      a number whose type depends on the path
tables, table_maths    pandas
inputs, outside        arguments, and external state such as globals
logs, patches          additions to a list from outside, and writes into part of an array
lengths                an array from outside whose length keeps changing
"""

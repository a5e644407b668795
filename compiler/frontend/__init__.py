"""From a plain NumPy function to a module: Python is interpreted, and array operations staged.

Start with `capture`, then `statements`, `expressions` and `calls`, which walk the user's code.

objects, attributes, subscripts, builtins    give it Python's protocols
arrays, operations, views, writes            give it arrays that behave as NumPy's do
slots, state, joins, branches, loops         turn its tests of data into `if`, `for` and `while`
outside, guards, pinning                     note what it reads, so that nothing goes stale
functions, interfaces                        make a function of the module from each `@function`
shortcut, reuse                              spare `jit` work that it has done before
"""

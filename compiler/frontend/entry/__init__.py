"""The ways in.

capture, parameters    from a function and its arguments to a module
functions, interfaces  a function of the module from each `@function`
differentiated         a call under `grad`
generalising           what keeps changing between calls becomes an input or a symbol
examples               and one under `vmap`
scopes                 the border between the IR's values and the user's arrays
fast_path, reuse       what spares `jit` work that it has done before
"""

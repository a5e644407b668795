"""Writing a module as LLVM text for a CPU.

program    the whole module; `layout` says where its arguments and results are
control    the code between the kernels, with its `buffers`; `outlining` splits a long function
launch     calling a kernel, on threads in `chunks`
kernel     one kernel: its `loops`, `accesses` and jammed `rows`
emitter    what both kinds of code share; `lanes` is its part for `vectors`
"""

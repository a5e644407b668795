"""A module of loops and buffers, as a function that runs on the processor's cores.

native     the callable; `wrapper` is the Python in front of it, and `workspace` its memory
codegen/   the module as LLVM text
gemm/      the matrix product that all programs share
runtime/   the routines that all programs call: entry, allocation and interrupt polling
threads    one loop, shared among the cores
timeline   the memory plan, for showing it
"""

"""From a graph of array operations down to loops over buffers.

legalize/  every array operation becomes a kernel: one formula for one element
fuse/      kernels are joined, so that fewer arrays are written and read back
schedule/  each kernel becomes a nest of `loops`, which `steps/` then reshape and mark
memory/    each array that is left gets a buffer

For a GPU, `gpu/` takes the place of the last two: it applies steps too, and makes `grids`.
What a rule may do follows from `access`, and whether it pays from `costs`.
"""

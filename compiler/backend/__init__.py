"""The back end: from loops to LLVM, and from LLVM to running machine code.

llvm/       what every target shares: the builder, scalar code, the maths, and the engine
cpu/        vectors, threads, the GEMM routine, and the call from Python
gpu/        PTX, NVIDIA's driver, and the emulator
failures    how compiled code fails; `machine` and `target` describe where it runs
inspection  a build's kernels, code, times and memory; `guard` builds with guard pages
"""
